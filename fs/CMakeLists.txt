# Only libgit2's headers are used here: it is loaded when text is first compared.
pkg_check_modules(GIT2 REQUIRED libgit2>=1.1)

varve_add_layer(varve_fs core history views undo merge fsck tables)
target_link_libraries(varve_fs PUBLIC varve_lib)
target_include_directories(varve_fs SYSTEM PRIVATE ${GIT2_INCLUDE_DIRS})
