varve_add_tests(loop prefill requests LIBRARIES varve_fs_rigs RUNS_COMMAND)
