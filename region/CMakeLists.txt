add_library(varve_region STATIC
    amend.c catalog.c changes.c commit.c compact.c create.c edition.c erase.c erasures.c
    family_scan.c flush.c generation.c inspect.c join.c kinship.c layout.c leftovers.c lookup.c
    lost_blocks.c manifest.c moments.c mutation.c origin.c own_batch.c past.c reclaim.c region.c
    region_set.c replica.c retention.c root.c rules.c scan.c scars.c schema.c selection.c split.c
    status.c table.c thinning.c weigh.c workers.c
    mend/boundaries.c mend/check.c mend/gaps.c
    mend/inventory.c mend/logs.c mend/mending.c mend/rebuild.c
    mend/salvage.c mend/stale.c mend/tiling.c mend/verify.c
    rewind/retimed.c rewind/rewind.c rewind/time_map.c
    share/placement.c share/refresh.c share/rules.c share/turns.c
    store/block.c store/bloom.c store/cell.c store/coverage.c store/lifespans.c store/memstore.c
    store/merge.c store/policy.c store/range_deletes.c store/readable.c store/reader.c
    store/rewrite.c store/row_filter.c store/skiplist.c store/sorted_file.c store/sorted_iter.c
    store/sorted_writer.c store/store.c store/terms.c)
target_link_libraries(varve_region PUBLIC varve_base varve_wal)

add_subdirectory(wire)

if(VARVE_CLUSTER)
    add_library(varve_region_server STATIC
        server/cluster_key.c server/keeper.c server/lease.c server/listener.c server/owners.c
        server/peers.c server/resolver.c server/roster.c server/seconds.c server/site.c
        server/stamp.c)
    target_link_libraries(varve_region_server PUBLIC varve_region varve_wire)
endif()
