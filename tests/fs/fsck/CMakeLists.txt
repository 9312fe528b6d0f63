add_library(varve_fsck_rigs STATIC check_rig.c sample.c)
target_link_libraries(varve_fsck_rigs PUBLIC varve_fs_rigs)

varve_add_tests(damage flaws losses sound LIBRARIES varve_fsck_rigs)
