varve_add_layer(varve_table .)
target_link_libraries(varve_table PUBLIC varve_region)
