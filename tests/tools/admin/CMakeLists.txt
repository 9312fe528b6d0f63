add_library(varve_test_admin STATIC admin_rig.c fixture.c)
target_link_libraries(varve_test_admin PUBLIC varve_test_cli)

varve_add_tests(copy fixtures fsck inspect key read_only volumes
    LIBRARIES varve_test_admin varve_lib RUNS_COMMAND)
