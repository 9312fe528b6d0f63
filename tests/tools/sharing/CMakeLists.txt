varve_add_tests(reading LIBRARIES varve_test_history RUNS_COMMAND)
varve_add_tests(shared_socket targets LIBRARIES varve_test_history varve_lib RUNS_COMMAND)

add_library(varve_test_office STATIC office_rig.c)
target_link_libraries(varve_test_office PUBLIC varve_test_history)
varve_add_tests(restoring undoing LIBRARIES varve_test_office RUNS_COMMAND)

if(VARVE_CLUSTER)
    add_memory_test(shared_cluster)
    add_dependencies(test_memory_shared_cluster varve_cli)
    target_compile_definitions(test_memory_shared_cluster
        PRIVATE PLAIN_VARVE="$<TARGET_FILE:varve_cli>")
endif()
