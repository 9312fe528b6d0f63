add_library(varve_fsck_rigs STATIC fsck_rig.c sample.c)
target_link_libraries(varve_fsck_rigs PUBLIC varve_fs_rigs)

varve_add_tests(actors damage losses problems sound LIBRARIES varve_fsck_rigs)
