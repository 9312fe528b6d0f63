#include "table/gc.h"

#include "base/thread.h"
#include "region/catalog/erasures.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"
#include "region/retention/erase.h"
#include "region/set_state.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/snapshots.h"

/* The first round comes this soon at the latest, for stores that are never open for an hour. */
#define FIRST_ROUND_NS (10 * VV_NS_PER_MINUTE)

/* What ignored directories have overwritten can be freed only after a round. */
#define IGNORED_ROUND_NS VV_NS_PER_MINUTE

enum {
    REST_PER_WORK = 20,
    ROUNDS_PER_WINDOW = 8, /* History outstays its "all" by at most one part in this many. */
};

void gc_init(struct gc *gc, const struct gc_ops *ops, void *context, struct varve *db) {
    *gc = (struct gc){.ops = ops, .context = context, .db = db, .last_round_ns = thread_now_ns()};
}

int gc_plan_thinning(struct varve *db, struct region_set *set, struct time_window evicted,
                     struct rules **out, vv_error *err) {
    time_list named = {0};
    int status = snapshots_get_times(db, &named, err);
    if (status == 0)
        status = thinning_plan(set, &(struct thinning){NULL, evicted, .named = &named}, out, err);
    VEC_FREE(&named);
    return status;
}

/* ---- Erasing ---- */

int gc_check_erasure(const struct varve *db, const struct varve_erasure *target, vv_error *err) {
    const struct varve_table *const t = target->table;
    if (db_check_table(db, t, err) < 0 || t->is_reserved)
        return vv_fail(err, -EPERM, "cannot erase from table '%s'", varve_table_schema(t)->name);
    if (erasure_is_list(target) && schema_is_system(t->schema)) return 0;
    return target->whole_row ? 0 : schema_check_family(t->schema, target->column.family, err);
}

/* Cells that no readable time sees go too, since no scan could have shown them to the caller. */
static int complete_erasure_locked(struct gc *gc, vv_error *err) {
    vv_error damage = {0};
    if (gc->ops->erase_cells(gc->context, &damage, err) < 0 ||
        gc->ops->sweep(gc->context, SWEEP_ALL, err) < 0 ||
        gc->ops->end_erasure(gc->context, err) < 0)
        return vv_wrap(err, "the erased cells can no longer be read, but are not yet all gone");
    if (!damage.code) return 0;
    *err = damage;
    return vv_wrap(err, "the erased cells are gone, but expired ones may remain in a damaged file");
}

static int resume_erasure_locked(struct gc *gc, vv_error *err) {
    const int is_pending = gc->ops->has_erasure(gc->context, err);
    return is_pending <= 0 ? is_pending : complete_erasure_locked(gc, err);
}

int gc_erase(struct gc *gc, const struct varve_erasure *targets, size_t count, vv_error *err) {
    if (gc->ops->lock(gc->context, err) < 0) return vv_error_code(err);
    int status = count > 0 ? resume_erasure_locked(gc, err) : 0;
    if (status == 0 && count > 0) status = gc->ops->begin_erasure(gc->context, targets, count, err);
    if (status == 0) status = complete_erasure_locked(gc, err);
    gc->ops->unlock(gc->context);
    return status;
}

/* ---- Collecting ---- */

static int free_some_space_locked(struct gc *gc, bool is_thorough, vv_error *err) {
    vv_error skipped;
    const int status = gc->ops->reclaim(gc->context, is_thorough, &skipped);
    if (status < 0 && status != -EBADMSG && status != -ENOSPC) return vv_fail_as(err, &skipped);
    if (gc->ops->sweep(gc->context, is_thorough ? SWEEP_THOROUGH : SWEEP_CHEAP, err) < 0 ||
        gc->ops->clean_up(gc->context, err) < 0)
        return vv_error_code(err);
    return status < 0 ? vv_fail_as(err, &skipped) : 0;
}

/* On a full disk, what one pass frees may be the room that another rewrite lacked. */
static int free_space_locked(struct gc *gc, bool is_thorough, uint64_t stored_bytes,
                             vv_error *err) {
    for (;;) {
        const uint64_t before = stored_bytes;
        const int status = free_some_space_locked(gc, is_thorough, err);
        vv_error ignored;
        if (status != -ENOSPC || gc->ops->measure(gc->context, &stored_bytes, &ignored) < 0 ||
            stored_bytes >= before)
            return status;
    }
}

static int update_deltas_locked(struct gc *gc, bool is_thorough, vv_error *err) {
    gc->db->blobs.has_pinned_delta = false;
    const struct delta_round round = {.is_thorough = is_thorough, .progress = &gc->deltas};
    return gc->ops->update_deltas(gc->context, round, err);
}

/* No history is given up for room that deltas can make. */
static int plan_locked(struct gc *gc, struct size_plan *plan, vv_error *err) {
    if (gc->ops->plan(gc->context, plan, err) < 0) return vv_error_code(err);
    if (plan->evicted.before == 0) return 0;
    if (update_deltas_locked(gc, true, err) < 0) return vv_error_code(err);
    return gc->ops->plan(gc->context, plan, err);
}

static int carry_out_locked(struct gc *gc, const struct size_plan *plan, bool is_thorough,
                            vv_error *err) {
    uint64_t after = 0;
    if (gc->ops->thin(gc->context, plan->evicted, err) < 0) return vv_error_code(err);
    const int status =
        free_space_locked(gc, is_thorough || size_plan_is_urgent(plan), plan->stored_bytes, err);
    /* One damaged pack must not stop deltas for good, and a full disk needs them most. */
    vv_error ignored;
    if (status == -EBADMSG || status == -ENOSPC)
        (void)update_deltas_locked(gc, is_thorough, &ignored);
    if (status < 0 || update_deltas_locked(gc, is_thorough, err) < 0 ||
        (size_plan_is_over(plan) && gc->ops->measure(gc->context, &after, err) < 0))
        return vv_error_code(err);
    size_limit_report(plan, after, &gc->is_limit_unmet);
    return 0;
}

/* Leaves *plan zeroed if it fails before it has one. */
static int collect_locked(struct gc *gc, bool is_thorough, struct size_plan *plan, vv_error *err) {
    /* An erasure that damage or a scan holds up must not keep the disk full. */
    vv_error unfinished;
    gc->is_requested = false;
    const bool has_erased = resume_erasure_locked(gc, &unfinished) == 0;
    int status = plan_locked(gc, plan, err);
    if (status < 0)
        *plan = (struct size_plan){0};
    else
        status = carry_out_locked(gc, plan, is_thorough, err);
    return has_erased ? status : vv_fail_as(err, &unfinished);
}

int gc_collect(struct gc *gc, uint64_t *freed_bytes, vv_error *err) {
    if (gc->ops->lock(gc->context, err) < 0) return vv_error_code(err);
    struct size_plan plan;
    uint64_t before = 0;
    uint64_t after = 0;
    int status = freed_bytes ? gc->ops->measure(gc->context, &before, err) : 0;
    if (status == 0) status = collect_locked(gc, true, &plan, err);
    if (status == 0 && freed_bytes) status = gc->ops->measure(gc->context, &after, err);
    gc->ops->unlock(gc->context);
    if (status == 0 && freed_bytes) *freed_bytes = before - VV_MIN(before, after);
    return status;
}

/* ---- In the background ---- */

int64_t gc_period_ns(struct varve *db) {
    struct rules *const rules = retention_hold_rules(db->regions);
    int64_t period = rules->ignores.len > 0 ? IGNORED_ROUND_NS : VV_NS_PER_HOUR;
    for (size_t i = 0; i < rules->list.len; i++) {
        const struct rule *const rule = &rules->list.at[i];
        if (!rule_has_policy(rule)) continue;
        const int64_t locked_ns = rules_locked_ns(rules, rule->id, &db->regions->clock);
        period = VV_MIN(period, VV_MAX(rule->policy.all_ns, locked_ns) / ROUNDS_PER_WINDOW);
    }
    rules_release(rules);
    return VV_MAX(period, VV_NS_PER_S);
}

static bool is_collection_due(const struct gc *gc) {
    const int64_t since_ns = thread_now_ns() - gc->last_collection.start_ns;
    if (since_ns < gc->last_collection.work_ns + gc->last_collection.rest_ns) return false;
    const uint64_t max = size_limit_of(gc->db);
    /* History comes within a max's reach by ageing, with no commit and no thinning. */
    const bool may_have_aged = max > 0 && since_ns >= VV_NS_PER_HOUR;
    return gc->has_garbage || gc->is_requested || may_have_aged ||
           max != gc->last_collection.max_bytes ||
           gc->last_collection.last_commit != region_set_last_commit(gc->db->regions) ||
           erase_is_pending(gc->db->regions) || gc->deltas.has_recent ||
           gc->db->blobs.has_pinned_delta;
}

static int do_round_locked(struct gc *gc, vv_error *err) {
    const int thinned = gc->ops->thin(gc->context, (struct time_window){0}, err);
    if (thinned < 0) return thinned;
    gc->has_garbage |= thinned > 0;
    if (!is_collection_due(gc)) return 0;

    gc->last_collection.start_ns = thread_now_ns();
    gc->last_collection.last_commit = region_set_last_commit(gc->db->regions);
    gc->last_collection.max_bytes = size_limit_of(gc->db);
    struct size_plan plan;
    const int status = collect_locked(gc, false, &plan, err);
    gc->has_garbage = status < 0;

    /* The rest is short while collecting is what keeps the store within its max. Otherwise a writer
     * would outrun it. */
    const bool is_pressed = size_plan_is_over(&plan) && !gc->is_limit_unmet;
    const int64_t work_ns = thread_now_ns() - gc->last_collection.start_ns;
    gc->last_collection.work_ns = work_ns;
    gc->last_collection.rest_ns = is_pressed ? work_ns : work_ns * REST_PER_WORK;
    return status;
}

int gc_run_if_due(struct gc *gc, int64_t longest_wait_ns, vv_error *err) {
    if (!gc->has_had_round) longest_wait_ns = VV_MIN(longest_wait_ns, FIRST_ROUND_NS);
    const int64_t period_ns = gc_period_ns(gc->db);
    const int64_t wait_ns = VV_MIN(period_ns, longest_wait_ns);
    if (thread_now_ns() - gc->last_round_ns < wait_ns) return 0;
    gc->last_round_ns = thread_now_ns();
    gc->has_had_round = true;

    if (gc->ops->lock(gc->context, err) < 0) return vv_error_code(err);
    const int status = do_round_locked(gc, err);
    gc->ops->unlock(gc->context);
    return status < 0 ? status : 1;
}
