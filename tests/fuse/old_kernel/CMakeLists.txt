varve_add_tests(paths LIBRARIES varve_fs_rigs RUNS_COMMAND)

varve_add_tests(refusal LIBRARIES varve_fuse)
target_link_options(test_fuse_old_kernel_refusal PRIVATE LINKER:--wrap=statx)

# add_on_old_kernel(NAME... [ENVIRONMENT variable=value...])
#
# Runs tests of other folders again, where uname reports Linux 2.6. The daemon then passes every
# write through the kernel's cache and prefills no file, as it does on Debian 12's Linux 6.1.
function(add_on_old_kernel)
    cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "ENVIRONMENT")
    foreach(name ${arg_UNPARSED_ARGUMENTS})
        add_test(NAME ${name}_on_old_kernel COMMAND setarch --uname-2.6 $<TARGET_FILE:test_${name}>)
        set_tests_properties(${name}_on_old_kernel PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
            LABELS old_kernel ENVIRONMENT "VARVE_OLD_KERNEL=1;${arg_ENVIRONMENT}")
    endforeach()
endfunction()

# The tests whose outcome depends on what the kernel has cached of a file.
add_on_old_kernel(fuse_old_kernel_paths fuse_kernel_prefill fuse_kernel_requests fs_views_branches
    fs_views_caches tools_history_purge tools_history_restore tools_runs_actors)
add_on_old_kernel(fuse_posix_copy fuse_posix_handles fuse_posix_io fuse_posix_permissions
    fuse_posix_space fuse_posix_sparse fuse_posix_times fuse_posix_unlinked
    ENVIRONMENT "VARVE_TEST=*on varve")
add_on_old_kernel(fuse_mount_kill fuse_mount_kill_under_load fuse_mount_model
    ENVIRONMENT VARVE_ROUNDS=2)
add_on_old_kernel(tools_history_quota ENVIRONMENT VARVE_TEST=*writ*)
add_on_old_kernel(tools_history_restore_in_use ENVIRONMENT VARVE_TEST=*mapping*)
add_on_old_kernel(fuse_mount_full_disk ENVIRONMENT VARVE_TEST=*what_write_accepted*)
