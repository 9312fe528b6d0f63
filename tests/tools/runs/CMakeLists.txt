varve_add_tests(actors run LIBRARIES varve_test_history varve_lib varve_views_rigs RUNS_COMMAND)

if(VARVE_CLUSTER)
    add_memory_test(actors_across_mounts)
endif()
