add_library(varve_posix_rigs STATIC shorthand.c users.c volume.c)
target_link_libraries(varve_posix_rigs PUBLIC varve_fs_rigs)

varve_add_tests(acls copy handles io listing names permissions space sparse times unlinked xattrs
    LIBRARIES varve_posix_rigs RUNS_COMMAND)
