add_library(varve_fs_rigs STATIC fs_rig.c mounted.c)
target_link_libraries(varve_fs_rigs PUBLIC varve_fuse varve_test_support)

varve_add_tests(actors branches committer content names names_model quotas read_ahead xattrs LIBRARIES varve_fs_rigs)
