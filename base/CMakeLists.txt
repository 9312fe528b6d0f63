pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

add_library(varve_base STATIC
    address.c arena.c buf.c cache.c cipher.c clock.c codec.c crew.c descriptors.c dir_entries.c
    dir_lock.c env_copy.c env_local.c env_overlay.c env_read_only.c env_system.c error.c features.c
    frame.c keys.c log.c mount_table.c object.c pace.c reserve.c size.c text.c thread.c vec.c
    volume.c)
if(VARVE_CLUSTER)
    target_sources(varve_base PRIVATE
        dynamic.c rados/board.c rados/bulk.c rados/disk_cache.c rados/env_rados.c
        rados/env_snapshot.c rados/handles.c rados/librados.c rados/parts.c rados/pen.c rados/pool.c
        rados/windows.c time_vote.c)
endif()
target_link_libraries(varve_base PUBLIC Threads::Threads PkgConfig::XXHASH OpenSSL::Crypto
    PRIVATE PkgConfig::ZSTD)
