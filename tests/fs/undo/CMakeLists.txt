add_library(varve_undo_rigs STATIC portrait.c undo_rig.c)
target_link_libraries(varve_undo_rigs PUBLIC varve_history_rigs)

varve_add_tests(model purge restore scratch LIBRARIES varve_undo_rigs varve_fsck_rigs)
