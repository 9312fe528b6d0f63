/* The calls that describe a store as a whole. */
#include "table/db.h"
#include "table/inspect_packs.h"

int embedded_check_room(struct varve *db, vv_error *err) {
    return db_check_room(db, ROOM_TO_GROW, err);
}

int embedded_status(struct varve *db, struct varve_status *out, vv_error *err) {
    struct env_space space = {0};
    if (db->env->ops->space(db->env, &space, err) < 0) return vv_error_code(err);
    *out = (struct varve_status){
        .is_new = db->is_new,
        .is_encrypted = db->env->key != NULL,
        .blob_bytes = packs_bytes(db->packs),
        .cache_bytes = cache_used_bytes(db->cache),
        .disk_bytes = space.total_bytes,
        .disk_free_bytes = space.free_bytes,
        .disk_used_bytes = space.total_bytes - space.unused_bytes,
        .is_disk_low = collector_is_disk_low(space),
    };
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
    inspect_statistics(db->regions, &found);
    if (inspect_packs(db, add_pack, &found, err) < 0) return vv_error_code(err);
    *out = found;
    return 0;
}
