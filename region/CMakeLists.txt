varve_add_layer(varve_region
    cell sstable memstore blob compaction catalog . retention repair replica)
target_link_libraries(varve_region PUBLIC varve_wal)
