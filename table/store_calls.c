/* The calls that describe a store as a whole. */
#include "region/set_state.h"
#include "region/space.h"
#include "table/db.h"
#include "table/inspect_packs.h"

int embedded_check_room(struct varve *db, vv_error *err) {
    return db_check_room(db, ROOM_TO_GROW, err);
}

int db_outline(struct varve *db, struct varve_status *out, vv_error *err) {
    struct env_space space = {0};
    if (db->env->ops->space(db->env, &space, err) < 0) return vv_error_code(err);
    *out = (struct varve_status){
        .is_new = db->is_new,
        .is_encrypted = db->env->key != NULL,
        .created = region_set_created(db->regions),
        .disk_bytes = space.total_bytes,
        .disk_free_bytes = space.free_bytes,
        .disk_used_bytes = space.total_bytes - space.unused_bytes,
        .is_disk_low = collector_is_disk_low(space),
    };
    return 0;
}

int embedded_status(struct varve *db, struct varve_status *out, vv_error *err) {
    if (db_outline(db, out, err) < 0) return vv_error_code(err);
    out->blob_bytes = packs_bytes(db->packs);
    out->cache_bytes = cache_used_bytes(db->cache);
    region_set_status(db->regions, out);
    return 0;
}

static int add_pack(void *context, const struct pack_totals *pack) {
    struct varve_statistics *out = context;
    out->blob_bytes += pack->bytes;
    out->blob_raw_bytes += pack->raw_bytes;
    return 0;
}

int embedded_statistics(struct varve *db, struct varve_statistics *out, vv_error *err) {
    const struct cache_counts counts = cache_count(db->cache);
    struct varve_statistics found = {.cache_hits = counts.hits, .cache_misses = counts.misses};
    region_set_statistics(db->regions, &found);
    if (inspect_packs(db, add_pack, &found, err) < 0) return vv_error_code(err);
    *out = found;
    return 0;
}

int embedded_system_measure_space(struct varve *db, struct space *out, vv_error *err) {
    return space_measure(db->regions, db->packs, SPACE_USUAL_BUDGET, out, err);
}

/* ---- The clock, and making the past durable ---- */

int embedded_sync(struct varve *db, vv_error *err) {
    return region_set_sync(db->regions, err);
}

int64_t embedded_now(struct varve *db) {
    return region_set_now(db->regions);
}

int64_t embedded_time_ago(struct varve *db, int64_t duration_ns) {
    /* A negative duration must not take the time beyond 64 bits. */
    return clock_ago(&db->regions->clock, VV_MAX(duration_ns, -VARVE_FOREVER / 2));
}

int64_t embedded_time_of_system(struct varve *db, int64_t system_ns) {
    return clock_of_system(&db->regions->clock, system_ns);
}

int64_t embedded_last_commit(struct varve *db) {
    return region_set_last_commit(db->regions);
}

int embedded_fix_past(struct varve *db, int64_t time, vv_error *err) {
    return region_set_fix_past(db->regions, time, err);
}
