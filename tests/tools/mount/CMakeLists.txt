add_library(varve_test_adopt STATIC adopt_rig.c)
target_link_libraries(varve_test_adopt PUBLIC varve_test_cli)

varve_add_tests(adopt adopt_interrupted as_root branch_mounts fstab mount refusals restore_outside unadopt
    LIBRARIES varve_test_adopt RUNS_COMMAND)
set_tests_properties(tools_mount_adopt_interrupted PROPERTIES LABELS slow COST 100)
