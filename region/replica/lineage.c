#include "region/replica/lineage.h"

#include "base/env/object.h"
#include "region/catalog/root.h"
#include "region/catalog/schema.h"
#include "region/changed_seconds.h"
#include "region/scan.h"
#include "region/set_state.h"
#include "region/time_pins.h"

#define FILESYSTEM_PREFIX "varve.fs"
#define LONGEST_DAY_NS (26 * VV_NS_PER_HOUR) /* In local time. */

static int is_among(void *ids, uint64_t id, uint64_t size, vv_error *err) {
    (void)size, (void)err;
    return object_ids_have(ids, id);
}

static int share_any(struct env *a, struct env *b, enum object_kind kind, vv_error *err) {
    object_ids ids = {0};
    int shares = object_list_ids(a, kind, &ids, err);
    if (shares == 0) shares = object_list(b, kind, is_among, &ids, err);
    VEC_FREE(&ids);
    return shares;
}

int lineage_is_shared(struct env *a, struct env *b, vv_error *err) {
    struct root roots[2];
    vv_error unreadable;
    if (root_load(a, &roots[0], &unreadable) > 0 && root_load(b, &roots[1], &unreadable) > 0 &&
        roots[0].created == roots[1].created)
        return 1;
    const int shares = share_any(a, b, OBJECT_PACK, err);
    return shares != 0 ? shares : share_any(a, b, OBJECT_SORTED, err);
}

static int keep_second(void *last, int64_t second, vv_error *err) {
    (void)err;
    *(int64_t *)last = second;
    return 0;
}

/* Leaves *last 0 if there is none. A replica that follows need not read all its seconds. */
static int find_last_change(struct region_set *set, int64_t *last, vv_error *err) {
    const int64_t lately = VV_MAX(set->last_commit - VV_NS_PER_MINUTE, 0);
    const int status = changes_visit(set, lately, keep_second, last, err);
    return status < 0 || *last ? status : changes_visit(set, 0, keep_second, last, err);
}

struct comparison {
    struct region_set *set;
    struct rules *rules;
    int64_t next; /* The set's first changed second from the last one asked about. */
};

static bool tier_parts(const struct comparison *c, int64_t second, int64_t step, int64_t age) {
    return age > 0 && c->next - second > step &&
           (age == VARVE_FOREVER || second > clock_aged(&c->set->clock, age));
}

/* Whether thinning would have kept one of its instants between a change in that second and the
 * next. Pruning now spares a second in each hour, but release 0.1.0 left gaps of any length. */
static bool policy_parts(const struct comparison *c, int64_t second) {
    const struct varve_retention policy = rules_for(c->rules, RULE_OF_STORE)->policy;
    return rules_overlap(c->rules, 0, second) &&
           (tier_parts(c, second, VV_NS_PER_HOUR + VV_NS_PER_S, policy.hourly_ns) ||
            tier_parts(c, second, LONGEST_DAY_NS, policy.daily_ns) ||
            tier_parts(c, second, 6 * VV_NS_PER_DAY + LONGEST_DAY_NS, policy.weekly_ns) ||
            tier_parts(c, second, 30 * VV_NS_PER_DAY + LONGEST_DAY_NS, policy.monthly_ns));
}

/* Returns whether the original has never had a change in that second of the replica's. Seconds come
 * in order. */
static int lacks_second(void *context, int64_t second, vv_error *err) {
    struct comparison *const c = context;
    const int has_next = c->next >= second ? 1 : changes_first_from(c->set, second, &c->next, err);
    if (has_next <= 0) return has_next < 0 ? has_next : 1;
    /* A second is pruned only if no readable time tells it from the next. */
    return c->next != second &&
           (rules_overlap(c->rules, second, c->next + VV_NS_PER_S) || policy_parts(c, second));
}

/* Returns whether `set` has never had a change that `replica` has, to the second. That is so if it
 * has gone on from an older replica or backup, whatever its last commit says. */
static int has_forked(struct region_set *set, struct region_set *replica,
                      const struct origin *origin, vv_error *err) {
    int64_t last = 0;
    const int status = find_last_change(replica, &last, err);
    /* Damage in the replica must not keep an original from repairing it. But if the source was once
     * a replica itself, it may well have forked. */
    if (status == -EBADMSG) return set->copied != 0;
    if (status < 0 || last == 0) return status;
    /* Thinning cannot hide this: `set` left off at one update, and `replica` got a later one. */
    if (set->copied != 0 && last > set->copied && origin_is_elsewhere(origin, set->copied))
        return 1;
    struct comparison c = {.set = set, .rules = retention_hold_rules(set)};
    int forked = lacks_second(&c, last, err);
    /* If thinning has left the last change in doubt, an earlier one may still show a fork. */
    if (forked == 0 && c.next != last) {
        c.next = 0;
        forked = changes_visit(replica, 0, lacks_second, &c, err);
    }
    rules_release(c.rules);
    return forked;
}

/* Merely mounting a replica commits to the store's other tables, such as the list of views. */
static bool holds_users_data(const struct varve_schema *schema) {
    return !schema_is_system(schema) || strcmp(schema->name, SNAPSHOTS_TABLE) == 0 ||
           strncmp(schema->name, FILESYSTEM_PREFIX, strlen(FILESYSTEM_PREFIX)) == 0;
}

/* Looks at memstores and flushes instead of cells, since a delete, or a write to a table without
 * history, may leave no cell. */
static int is_written_since_copy(void *context, struct varve_table *t, struct region *r) {
    (void)context;
    const int64_t copied = t->set->copied;
    if (t->id == CATALOG_TABLE || !holds_users_data(t->schema)) return 0;
    for (uint32_t i = 0; i < t->schema->family_count; i++)
        if (t->memory[i].active) return 1;
    return r->through > copied;
}

/* Returns whether the table has a cell that was put after a time. */
static int has_later_cell(struct varve_table *t, int64_t time, vv_error *err) {
    struct region_scan *scan = NULL;
    struct varve_cell cell;
    int status = region_scan_open(t, &(struct varve_query){0}, &scan, err);
    while (scan && (status = region_scan_next(scan, &cell, err)) > 0 && cell.committed <= time)
        continue;
    region_scan_close(scan);
    return status;
}

static int check_unchanged(struct region_set *set, struct region_set *replica,
                           const struct origin *origin, vv_error *err) {
    const bool has_commits = replica->last_commit > replica->copied;
    int differs = replica->copied > set->last_commit;
    if (differs == 0) differs = has_forked(set, replica, origin, err);
    if (differs == 0 && has_commits)
        differs = set_visit_regions(replica, is_written_since_copy, NULL);
    /* A change of schema shows only here. */
    if (differs == 0 && has_commits)
        differs = has_later_cell(replica->changes, replica->copied, err);
    if (differs <= 0) return differs;
    return vv_fail(err, -EEXIST, "it has changes that the original has not");
}

static bool has_loss(const struct loss_records *s, const struct loss *loss) {
    if (loss->kind == LOSS_BLOB) return loss_records_have_blob(s, &loss->blob);
    for (size_t i = 0; i < s->losses.len; i++)
        if (s->losses.at[i].kind == loss->kind && s->losses.at[i].until == loss->until) return true;
    return false;
}

/* The replica may be the only place that still has what a repair of the original gave up. */
static int check_nothing_lost(const struct region_set *set, const struct region_set *replica,
                              vv_error *err) {
    const struct loss_records *const s = &set->loss_records;
    for (size_t i = 0; i < s->losses.len; i++)
        if (!has_loss(&replica->loss_records, &s->losses.at[i]))
            return vv_fail(err, -EEXIST, "it may have what a repair of the original has given up");
    return 0;
}

int lineage_check_replaceable(struct region_set *set, struct region_set *replica,
                              const struct origin *origin, vv_error *err) {
    if (check_unchanged(set, replica, origin, err) < 0) return vv_error_code(err);
    return check_nothing_lost(set, replica, err);
}
