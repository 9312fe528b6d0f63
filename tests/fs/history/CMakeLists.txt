add_library(varve_history_rigs STATIC past_rig.c tree.c)
target_link_libraries(varve_history_rigs PUBLIC varve_fs_rigs)

varve_add_tests(model reports versions LIBRARIES varve_history_rigs)
