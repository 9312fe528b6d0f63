pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

varve_add_layer(varve_base . env)
target_link_libraries(varve_base PUBLIC Threads::Threads PkgConfig::XXHASH OpenSSL::Crypto
    PRIVATE PkgConfig::ZSTD)
