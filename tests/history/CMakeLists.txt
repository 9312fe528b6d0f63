add_library(varve_test_history STATIC story.c)
target_link_libraries(varve_test_history PUBLIC varve_test_cli)

foreach(name instants paths purge queries restore restore_in_use retention streaming)
    varve_add_test(history_${name} SOURCES test_${name}.c LIBRARIES varve_test_history RUNS_COMMAND)
endforeach()
target_link_libraries(test_history_retention PRIVATE varve_table)
