add_library(varve_undo_rigs STATIC tree_dump.c undo_rig.c)
target_link_libraries(varve_undo_rigs PUBLIC varve_history_rigs)

varve_add_tests(expiry growth model purge restore undo undo_model without_history
    LIBRARIES varve_undo_rigs varve_fsck_rigs)
target_link_options(test_fs_undo_growth PRIVATE LINKER:--wrap=varve_get,--wrap=varve_scan_next)

varve_add_tests(branch_fsck branch_model branch_purge branch_retention
    LIBRARIES varve_undo_rigs varve_fsck_rigs)
target_link_options(test_fs_undo_branch_fsck PRIVATE LINKER:--wrap=varve_scan_next)
