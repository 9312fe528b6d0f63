varve_add_layer(varve_fs core history views undo fsck tables)
target_link_libraries(varve_fs PUBLIC varve_lib)
