add_library(varve_past STATIC
    clues.c compare.c diff.c history.c late_versions.c links.c log.c names.c order.c paths.c usage.c
    versions.c)
target_link_libraries(varve_past PUBLIC varve_fs)
