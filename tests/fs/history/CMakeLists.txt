add_library(varve_history_rigs STATIC history_rig.c tree.c)
target_link_libraries(varve_history_rigs PUBLIC varve_fs_rigs)

varve_add_tests(dir_moments file_versions merged_walk model reports retained sorter text_diff LIBRARIES varve_history_rigs)
