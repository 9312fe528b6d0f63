add_library(varve_undo_rigs STATIC portrait.c undo_rig.c)
target_link_libraries(varve_undo_rigs PUBLIC varve_undo varve_past_rigs)

foreach(name model purge restore scratch)
    varve_add_test(undo_${name} SOURCES test_${name}.c LIBRARIES varve_undo_rigs)
endforeach()
target_link_libraries(test_undo_model PRIVATE varve_check_rig)
