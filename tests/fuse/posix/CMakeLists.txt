add_library(varve_posix_rigs STATIC shorthand.c users.c volume.c)
target_link_libraries(varve_posix_rigs PUBLIC varve_fs_rigs)

varve_add_tests(acls copy handles io listing names permissions space sparse times tmpfile unlinked
    xattrs LIBRARIES varve_posix_rigs RUNS_COMMAND)

foreach(subject acls copy handles io names permissions)
    add_test(NAME fuse_posix_${subject}_in_branch COMMAND test_fuse_posix_${subject})
    set_tests_properties(fuse_posix_${subject}_in_branch PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
        ENVIRONMENT "VARVE_IN_BRANCH=1;VARVE_TEST=*on varve")
endforeach()
