add_library(varve_fuse STATIC
    callers.c file_requests.c handshake.c latencies.c loop.c mappings.c mappings_write_back.c
    mount.c mount_point.c mounts.c options.c parent_lookups.c prefill.c privileges.c purge_watch.c
    replies.c routes.c served.c step_requests.c table_requests.c tree_requests.c xattr_requests.c)
target_link_libraries(varve_fuse
    PUBLIC varve_table_files varve_views varve_undo PRIVATE PkgConfig::FUSE3)
