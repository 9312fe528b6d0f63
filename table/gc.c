#include "table/gc.h"

#include "region/catalog/schema.h"
#include "region/changed_seconds.h"
#include "region/retention/erase.h"
#include "region/retention/reclaim.h"
#include "region/retention/thinning.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/size_limit.h"
#include "table/snapshots.h"

static int thin(struct varve *db, struct time_window evicted, vv_error *err) {
    time_list named = {0};
    struct rules *planned = NULL;
    snapshots_expire(db, db->snapshots, db->regions);
    pthread_mutex_lock(&db->snapshots_mu);
    int status = snapshots_get_times(db, &named, err);
    if (status == 0)
        status =
            thinning_plan(db->regions, &(struct thinning){NULL, evicted, &named}, &planned, err);
    if (status == 0) status = retention_adopt(db->regions, planned, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    VEC_FREE(&named);
    return status;
}

int gc_thin(struct varve *db, vv_error *err) {
    return thin(db, (struct time_window){0}, err);
}

int embedded_gc_estimate(struct varve *db, const struct varve_policy *policy, uint64_t *bytes,
                         vv_error *err) {
    struct size_plan plan;
    if (size_limit_plan(db, policy, &plan, err) < 0) return vv_error_code(err);
    return holdings_estimate(db, policy, plan.evicted, bytes, err);
}

/* Damage in one store must not stop the work on the others. */
static int reclaim_past_damage(struct varve *db, enum reclaim_effort effort, vv_error *damage,
                               vv_error *err) {
    const int status = reclaim_cells(db->regions, effort, err);
    if (status == -EBADMSG) *damage = *err;
    return status == -EBADMSG ? 0 : status;
}

int gc_erasure_outcome(bool is_done, const vv_error *damage, vv_error *err) {
    if (!is_done)
        return vv_wrap(err, "the erased cells can no longer be read, but are not yet all gone");
    if (!damage->code) return 0;
    *err = *damage;
    return vv_wrap(err, "the erased cells are gone, but expired ones may remain in a damaged file");
}

/* Cells that no time can see go too, since no scan could have told the caller their places. */
static int erase_pending_locked(struct varve *db, vv_error *err) {
    vv_error damage = {0};
    const bool is_done = erase_rewrite(db->regions, err) >= 0 &&
                         reclaim_past_damage(db, RECLAIM_ALL, &damage, err) >= 0 &&
                         sweep_blobs(db, SWEEP_ALL, err) >= 0 && erase_end(db->regions, err) >= 0;
    return gc_erasure_outcome(is_done, &damage, err);
}

static int finish_erasure_locked(struct varve *db, vv_error *err) {
    return erase_is_pending(db->regions) ? erase_pending_locked(db, err) : 0;
}

static int free_some_space_locked(struct varve *db, bool is_thorough, vv_error *err) {
    vv_error setback;
    const int status =
        reclaim_cells(db->regions, is_thorough ? RECLAIM_ALL : RECLAIM_CHEAP, &setback);
    if (status < 0 && status != -EBADMSG && status != -ENOSPC) return vv_fail_as(err, &setback);
    if (sweep_blobs(db, is_thorough ? SWEEP_THOROUGH : SWEEP_CHEAP, err) < 0 ||
        changes_prune(db->regions, err) < 0 || region_set_flush(db->regions, err) < 0)
        return vv_error_code(err);
    return status < 0 ? vv_fail_as(err, &setback) : 0;
}

/* On a full disk, what one pass frees may be the room that another rewrite lacked. */
static int free_space_locked(struct varve *db, bool is_thorough, vv_error *err) {
    for (;;) {
        const uint64_t before = db_stored_bytes(db);
        const int status = free_some_space_locked(db, is_thorough, err);
        if (status != -ENOSPC || db_stored_bytes(db) >= before) return status;
    }
}

static int collect_locked(struct varve *db, bool is_thorough, vv_error *err) {
    /* Flushing first, so that the log is not taken for history when the store is over its max. */
    if (region_set_flush(db->regions, err) < 0) return vv_error_code(err);
    struct size_plan plan;
    if (size_limit_plan(db, NULL, &plan, err) < 0 || thin(db, plan.evicted, err) < 0 ||
        free_space_locked(db, is_thorough || size_plan_is_urgent(&plan), err) < 0)
        return vv_error_code(err);
    size_limit_report(&plan, db_stored_bytes(db), &db->collector.is_limit_unmet);
    return 0;
}

static int collect(struct varve *db, bool is_thorough, vv_error *err) {
    pthread_mutex_lock(&db->gc_mu);
    /* An erasure that damage or a scan holds up must not keep the disk full. */
    vv_error unfinished;
    const bool has_erased = finish_erasure_locked(db, &unfinished) == 0;
    const int status = collect_locked(db, is_thorough, err);
    pthread_mutex_unlock(&db->gc_mu);
    return has_erased ? status : vv_fail_as(err, &unfinished);
}

int gc_collect_cheaply(struct varve *db, vv_error *err) {
    return collect(db, false, err);
}

int embedded_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    const uint64_t before = db_stored_bytes(db);
    if (collect(db, true, err) < 0) return vv_error_code(err);
    const uint64_t after = db_stored_bytes(db);
    if (freed_bytes) *freed_bytes = before - VV_MIN(before, after);
    return 0;
}

int gc_check_erasure(const struct varve *db, const struct varve_erasure *target, vv_error *err) {
    const struct varve_table *const t = target->table;
    if (db_check_table(db, t, err) < 0 || t->is_reserved)
        return vv_fail(err, -EPERM, "cannot erase from table '%s'", varve_table_schema(t)->name);
    return target->whole_row ? 0 : schema_check_family(t->schema, target->column.family, err);
}

int gc_erase(struct varve *db, const struct varve_erasure *targets, size_t count, vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (gc_check_erasure(db, &targets[i], err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&db->gc_mu);
    int status = count > 0 ? finish_erasure_locked(db, err) : 0;
    if (status == 0 && count > 0) status = erase_begin(db->regions, targets, count, err);
    if (status == 0) status = erase_pending_locked(db, err);
    pthread_mutex_unlock(&db->gc_mu);
    return status;
}

int embedded_erase(struct varve *db, const struct varve_erasure *targets, size_t count,
                   vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (db_refuse_system(varve_table_schema(targets[i].table), err) < 0)
            return vv_error_code(err);
    return gc_erase(db, targets, count, err);
}
