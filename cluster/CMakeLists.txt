# Only the command runs a master, so that is no part of libvarve.
if(VARVE_CLUSTER)
    varve_add_layer(varve_cluster . rados zookeeper metastore storage regionserver client
        WITHOUT client/absent.c)
    varve_add_layer(varve_master master WITHOUT master/absent.c)
    # Never built, but the linter needs their commands.
    add_library(varve_absent OBJECT EXCLUDE_FROM_ALL client/absent.c master/absent.c)
    target_link_libraries(varve_absent PRIVATE varve_rpc)
else()
    add_library(varve_cluster STATIC client/absent.c)
    add_library(varve_master STATIC master/absent.c)
endif()
target_link_libraries(varve_cluster PUBLIC varve_rpc)
target_link_libraries(varve_master PUBLIC varve_cluster)
