varve_add_layer(varve_wal .)
target_link_libraries(varve_wal PUBLIC varve_base)
