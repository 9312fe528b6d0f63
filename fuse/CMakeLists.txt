pkg_check_modules(FUSE3 REQUIRED IMPORTED_TARGET fuse3>=3.14)

varve_add_layer(varve_fuse kernel)
target_link_libraries(varve_fuse PUBLIC varve_fs PRIVATE PkgConfig::FUSE3)

varve_add_layer(varve_requests daemon/requests)
target_link_libraries(varve_requests PUBLIC varve_fuse varve_master)

varve_add_layer(varve_daemon daemon)
target_link_libraries(varve_daemon PUBLIC varve_requests varve_rpc_server)
