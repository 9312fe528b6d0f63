pkg_check_modules(FUSE3 REQUIRED IMPORTED_TARGET fuse3>=3.14)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

varve_add_layer(varve_fuse kernel)
target_link_libraries(varve_fuse PUBLIC varve_fs PRIVATE PkgConfig::FUSE3)

varve_add_layer(varve_daemon daemon/requests daemon)
target_link_libraries(varve_daemon
    PUBLIC varve_fuse varve_rpc_server varve_master PkgConfig::JANSSON varve_commands)
