varve_add_tests(bytes cache clock env object thread_pool)
