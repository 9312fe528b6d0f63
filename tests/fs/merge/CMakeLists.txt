add_library(varve_merge_rigs STATIC merge_rig.c)
target_link_libraries(varve_merge_rigs PUBLIC varve_undo_rigs varve_fsck_rigs)

varve_add_tests(branch_merge model rights LIBRARIES varve_merge_rigs)
target_link_options(test_fs_merge_branch_merge
    PRIVATE LINKER:--wrap=varve_get,--wrap=varve_scan_next)
