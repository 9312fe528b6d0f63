varve_add_layer(varve_lib .)
target_link_libraries(varve_lib PUBLIC varve_cluster)
