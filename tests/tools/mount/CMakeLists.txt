add_library(varve_test_adopt STATIC adopt_rig.c)
target_link_libraries(varve_test_adopt PUBLIC varve_test_cli)

varve_add_tests(adopt adopt_interrupted as_root fstab mount refusals restore_outside unadopt
    LIBRARIES varve_test_adopt RUNS_COMMAND)
varve_add_tests(branch_mounts LIBRARIES varve_test_history RUNS_COMMAND)
set_tests_properties(tools_mount_adopt_interrupted PROPERTIES LABELS slow COST 100)
