#include "fs/undo/expiry.h"

#include "fs/core/undo_ops.h"
#include "fs/history/dir_policies.h"
#include "fs/history/history.h"
#include "fs/undo/expired_inodes.h"
#include "table/discard.h"
#include "table/system_tables.h"

struct expiry_rule {
    uint64_t id;
    period_list lost;
};

struct round {
    const struct rows *rows;
    struct retained retained;
    const struct expiry *before;
    struct expiry after;
    period_list windows; /* What has been lost anew died within one of these. */
    struct id_set changed;
    struct id_set queued;  /* Those with contents to discard. */
    struct id_set expired; /* Those to drop. */
    struct discard_sizes sizes;

    struct discard *discard;
    bool is_dry_run;
    const struct varve_policy *policy; /* These two are for a dry run. */
    uint64_t bytes;
};

void expiry_free(struct expiry *memory) {
    for (size_t i = 0; i < memory->rules.len; i++) VEC_FREE(&memory->rules.at[i].lost);
    VEC_FREE(&memory->rules);
    id_set_free(&memory->postponed);
}

static void round_free(struct round *r) {
    retained_close(&r->retained);
    expiry_free(&r->after);
    VEC_FREE(&r->windows);
    id_set_free(&r->changed);
    id_set_free(&r->queued);
    id_set_free(&r->expired);
    discard_close(r->discard);
}

/* ---- Which inodes to look at ---- */

static int compare_rules(const void *left, const void *right) {
    return VV_ORDER(((const struct expiry_rule *)left)->id,
                    ((const struct expiry_rule *)right)->id);
}

static const period_list *lost_before(const struct round *r, uint64_t rule) {
    static const period_list none;
    if (!r->before || r->before->rules.len == 0) return &none;
    const struct expiry_rule *const found =
        bsearch(&(struct expiry_rule){.id = rule}, r->before->rules.at, r->before->rules.len,
                sizeof *found, compare_rules);
    return found ? &found->lost : &none;
}

/* A window runs on to the end of its period, since a cell that one last instant had kept may have
 * died at a time that was lost long ago. */
static int add_windows(void *context, uint64_t rule, const period_list *lost, vv_error *err) {
    struct round *const r = context;
    const period_list *const old = lost_before(r, rule);
    if (!VEC_PUSH(&r->after.rules, ((struct expiry_rule){.id = rule}))) return vv_fail_memory(err);
    period_list *const copy = &r->after.rules.at[r->after.rules.len - 1].lost;
    for (size_t i = 0; i < lost->len; i++) {
        struct period window = lost->at[i];
        const struct period_range known = periods_overlapping(old->at, old->len, window);
        if (known.first < known.end && old->at[known.first].from <= window.from)
            window.from = old->at[known.first].until;
        if (!VEC_PUSH(copy, lost->at[i]) ||
            (window.from < window.until && !VEC_PUSH(&r->windows, window)))
            return vv_fail_memory(err);
    }
    return 0;
}

static int add_all(struct id_set *to, const struct id_set *from, vv_error *err) {
    for (uint64_t id = 0; (id = id_set_next(from, id));)
        if (id_set_add(to, id, err) < 0) return vv_error_code(err);
    return 0;
}

static int note_changed(void *context, const struct varve_column *column, vv_error *err) {
    const int rc = id_set_add(context, rows_id_of(column->row), err);
    return VV_MIN(rc, 0);
}

/* Every change to an inode, its deletion included, changes its attributes. */
static int list_changed(struct round *r, struct period window, vv_error *err) {
    struct moment since = {0};
    struct moment end = {0};
    int rc = moment_pin_nearest(r->rows, moment_from, window.from, &since, err);
    if (rc > 0)
        rc = moment_pin_nearest(r->rows, moment_from, VV_MIN(window.until, r->retained.links.as_of),
                                &end, err);
    if (rc > 0 && since.time < end.time)
        rc = history_list_changes(r->rows, FAMILY_BIT(FAMILY_META), since.time, end.time,
                                  note_changed, &r->changed, err);
    moment_unpin(&since);
    moment_unpin(&end);
    return VV_MIN(rc, 0);
}

/* Each window takes a pass over the files' indexes, so those between single instants are joined. */
static int find_changed(struct round *r, vv_error *err) {
    if (retained_list_rules(&r->retained, add_windows, r, err) < 0) return vv_error_code(err);
    VEC_SORT(&r->after.rules, compare_rules);
    r->windows.len = periods_merge(r->windows.at, r->windows.len);
    for (size_t i = 0; i < r->windows.len; i++) {
        struct period window = r->windows.at[i];
        while (i + 1 < r->windows.len &&
               r->windows.at[i + 1].from <= moment_from(r->rows, window.until + 1))
            window.until = r->windows.at[++i].until;
        if (list_changed(r, window, err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* ---- Discarding contents ---- */

static int empty_queue(struct round *r, vv_error *err) {
    if (r->is_dry_run) return discard_estimate(r->discard, r->policy, &r->bytes, err);
    return discard_apply(r->discard, err);
}

typedef VEC(struct interval) interval_list;

static int add_file(struct round *r, uint64_t id, period_list *lost, interval_list *intervals,
                    vv_error *err) {
    if (retained_lost_of_file(&r->retained, id, lost, err) < 0) return vv_error_code(err);
    intervals->len = 0;
    for (const struct period *p = lost->at; p && p < lost->at + lost->len; p++)
        if (!VEC_PUSH(intervals, ((struct interval){p->from, p->until})))
            return vv_fail_memory(err);
    struct rows_key first;
    struct rows_key end;
    const struct discarded_rows row = {
        rows_id_key(&first, id), rows_id_key(&end, id + 1), {intervals->at, intervals->len}};
    const int is_queued = discard_add(r->discard, &row, &r->sizes, err);
    if (is_queued < 0 || (is_queued && id_set_add(&r->queued, id, err) < 0))
        return vv_error_code(err);
    return discard_is_full(r->discard) ? empty_queue(r, err) : 0;
}

/* Leaves the last of them in the queue. */
static int queue_contents(struct round *r, vv_error *err) {
    const struct discard_options options = {
        .table = r->rows->table, .families = FAMILY_BIT(FAMILY_DATA), .is_exact = true};
    period_list lost = {0};
    interval_list intervals = {0};
    int rc = discard_open(r->rows->db, &options, &r->discard, err);
    for (uint64_t id = 0; rc == 0 && (id = id_set_next(&r->changed, id));) {
        rc = add_file(r, id, &lost, &intervals, err);
        if (rc == -EBADMSG) rc = 0; /* Damage to one file must not keep the disk full. */
    }
    VEC_FREE(&lost);
    VEC_FREE(&intervals);
    return rc;
}

/* ---- The whole ---- */

bool expiry_has_rules(struct varve *db) {
    struct rules *const rules = system_hold_rules(db);
    const bool has_any = rules->tree_table != 0;
    rules_release(rules);
    return has_any;
}

static int drop_inodes(struct fs *fs, const struct round *r, vv_error *err) {
    if (id_set_next(&r->expired, 0) == 0) return 0;
    undo_ops_begin(fs);
    const int rc = expired_inodes_drop(r->rows, &r->expired, err);
    undo_ops_end(fs);
    return rc;
}

static int free_changed(struct fs *fs, struct round *r, unsigned flags, vv_error *err) {
    if (queue_contents(r, err) < 0 ||
        (flags & EXPIRY_DROPS_INODES &&
         expired_inodes_find(r->rows, &r->retained, &r->changed, &r->expired, err) < 0))
        return vv_error_code(err);
    int is_due = !(flags & EXPIRY_MAY_POSTPONE) || discard_is_worthwhile(r->discard);
    if (!is_due) is_due = expired_inodes_are_worthwhile(r->rows, &r->expired, err);
    if (is_due < 0) return is_due;
    if (!is_due)
        return add_all(&r->after.postponed, &r->queued, err) < 0
                   ? vv_error_code(err)
                   : add_all(&r->after.postponed, &r->expired, err);
    r->after.discarded_bytes = r->sizes.taken;
    return empty_queue(r, err) < 0 ? vv_error_code(err) : drop_inodes(fs, r, err);
}

static int run(struct fs *fs, struct round *r, unsigned flags, vv_error *err) {
    if ((flags & EXPIRY_THINS_FIRST && system_thin(r->rows->db, err) < 0) ||
        retained_open(r->rows, VARVE_PRESENT, &r->retained, err) < 0 || find_changed(r, err) < 0)
        return vv_error_code(err);
    /* Without news, what was too little last time still is. */
    const bool is_idle = flags & EXPIRY_MAY_POSTPONE && id_set_next(&r->changed, 0) == 0;
    if ((r->before &&
         add_all(is_idle ? &r->after.postponed : &r->changed, &r->before->postponed, err) < 0) ||
        (!is_idle && free_changed(fs, r, flags, err) < 0))
        return vv_error_code(err);
    return flags & EXPIRY_DROPS_INODES ? dir_policies_prune(r->rows, err) : 0;
}

int expiry_run(struct fs *fs, struct expiry *memory, unsigned flags, vv_error *err) {
    struct round r = {.rows = fs_rows(fs), .before = memory};
    if (!expiry_has_rules(r.rows->db)) return 0;
    const int rc = run(fs, &r, flags, err);
    if (rc == 0 && memory) {
        expiry_free(memory);
        *memory = r.after;
        r.after = (struct expiry){0};
    }
    round_free(&r);
    return rc < 0 ? vv_wrap(err, "free what directories no longer keep") : 0;
}

int expiry_estimate(const struct rows *rows, const struct varve_policy *policy, uint64_t *bytes,
                    vv_error *err) {
    struct round r = {.rows = rows, .is_dry_run = true, .policy = policy};
    struct rules *planned = NULL;
    *bytes = 0;
    if (!expiry_has_rules(rows->db)) return 0;
    int rc = discard_plan_rules(rows->db, policy, &planned, err);
    if (rc == 0) rc = retained_open_by(rows, planned, VARVE_PRESENT, &r.retained, err);
    if (rc == 0) rc = find_changed(&r, err);
    if (rc == 0) rc = queue_contents(&r, err);
    if (rc == 0) rc = empty_queue(&r, err);
    *bytes = r.bytes;
    round_free(&r);
    return rc;
}
