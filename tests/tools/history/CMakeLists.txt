add_library(varve_test_history STATIC story.c)
target_link_libraries(varve_test_history PUBLIC varve_test_cli)

varve_add_tests(instants paths purge queries restore restore_in_use retention streaming
    LIBRARIES varve_test_history varve_lib RUNS_COMMAND)
