add_library(varve_table STATIC
    api.c batch.c blobs.c cells.c census.c claims.c collector.c conditions.c copy.c copy_packs.c
    db.c encryption.c filter.c fsck.c fsck_packs.c fsck_replica.c gc.c holdings.c inspect.c locate.c
    open.c own.c pack.c pack_merge.c packs.c policy.c read.c repair.c replace.c retention.c
    rewind.c size_limit.c snapshots.c status.c sweep.c tables.c times.c
    protocol/get.c protocol/operation.c protocol/piece.c protocol/protocol.c protocol/sent_batch.c
    remote/connection.c remote/read.c remote/store.c remote/tables.c remote/times.c remote/write.c)
target_link_libraries(varve_table PUBLIC varve_region varve_wire)

# These two are no part of the library: the daemon's end of remote/, and a cluster's daemons.
add_library(varve_serve STATIC
    serve/caller.c serve/gate.c serve/read.c serve/sessions.c serve/store.c serve/tables.c
    serve/times.c serve/write.c)
target_link_libraries(varve_serve PUBLIC varve_table)
add_library(varve_master STATIC)
target_link_libraries(varve_master PUBLIC varve_table)

if(VARVE_CLUSTER)
    target_sources(varve_table PRIVATE
        cluster/batch.c cluster/calls.c cluster/changes.c cluster/get.c cluster/instant.c
        cluster/once.c cluster/open.c cluster/pause.c cluster/pins.c cluster/retention.c
        cluster/scan.c cluster/snapshots.c cluster/survey.c cluster/tables.c cluster/times.c
        cluster/update.c cluster/upkeep.c cluster/view.c cluster/writer.c
        member/condemned.c member/decisions.c member/exchange.c member/member.c member/node.c
        member/pause.c member/read.c member/receipts.c member/two_phase.c member/upkeep.c
        member/write.c)
    target_link_libraries(varve_table PUBLIC varve_region_server)
    target_sources(varve_master PRIVATE
        master/alone.c master/answer.c master/arrange.c master/collect.c master/damaged_log.c
        master/layout.c master/master.c master/recover.c master/run.c master/sweep.c master/tidy.c
        master/trash.c master/watch.c)
    # Never built, but the linter needs their commands.
    add_library(varve_absent OBJECT EXCLUDE_FROM_ALL cluster/absent.c master/absent.c)
    target_link_libraries(varve_absent PRIVATE varve_table)
else()
    target_sources(varve_table PRIVATE cluster/absent.c)
    target_sources(varve_master PRIVATE master/absent.c)
endif()
