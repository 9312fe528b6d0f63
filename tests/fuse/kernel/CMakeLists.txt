varve_add_tests(kernel loop prefill LIBRARIES varve_fs_rigs RUNS_COMMAND)
