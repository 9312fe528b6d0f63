varve_add_tests(dir_offsets loop prefill requests LIBRARIES varve_fs_rigs RUNS_COMMAND)

pkg_check_modules(FUSE3 REQUIRED IMPORTED_TARGET fuse3)
varve_add_tests(syncfs LIBRARIES varve_fs_rigs varve_fuse)
varve_add_tests(handshake LIBRARIES varve_fuse PkgConfig::FUSE3)
target_link_options(test_fuse_kernel_handshake PRIVATE LINKER:--wrap=read)
