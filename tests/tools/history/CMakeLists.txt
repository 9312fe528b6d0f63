add_library(varve_test_history STATIC history_rig.c)
target_link_libraries(varve_test_history PUBLIC varve_test_cli varve_lib varve_fs)

varve_add_tests(branch_merge branch_paths branch_purge branches cancellation deep_trees directory_policies ignore instants log_diff_du messages patches protection purge
    purge_past quota restore restore_in_use retention streaming typed_times undo user_path who
    LIBRARIES varve_test_history varve_lib varve_views_rigs RUNS_COMMAND)
set_tests_properties(tools_history_deep_trees PROPERTIES LABELS slow)
