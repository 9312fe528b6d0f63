/* The calls about the clock, and those that make the past durable. */
#include "table/db.h"

int embedded_sync(struct varve *db, vv_error *err) {
    return region_set_sync(db->regions, err);
}

int64_t embedded_now(struct varve *db) {
    return region_set_now(db->regions);
}

int64_t embedded_time_ago(struct varve *db, int64_t duration_ns) {
    /* A negative duration must not take the time beyond 64 bits. */
    return region_set_time_ago(db->regions, VV_MAX(duration_ns, -VARVE_FOREVER / 2));
}

int64_t embedded_time_of_system(struct varve *db, int64_t system_ns) {
    return region_set_time_of_system(db->regions, system_ns);
}

int64_t embedded_last_commit(struct varve *db) {
    return region_set_last_commit(db->regions);
}

int embedded_fix_past(struct varve *db, int64_t time, vv_error *err) {
    return region_set_fix_past(db->regions, time, err);
}
