#include "fs/undo/expiry.h"

#include "fs/core/branches.h"
#include "fs/core/undo_ops.h"
#include "fs/history/dir_policies.h"
#include "fs/history/history.h"
#include "fs/history/trees.h"
#include "fs/undo/expired_inodes.h"
#include "table/discard.h"
#include "table/system_tables.h"

struct expiry_rule {
    uint64_t id;
    period_list lost;
};

struct expiry_backlog {
    const struct varve_table *table;
    struct id_set inodes;
};

struct round {
    struct fs *fs; /* NULL in a dry run. */
    unsigned flags;
    tree_list trees;
    period_list forks;
    struct retained retained; /* Every tree goes by its rules and its time. */
    const struct expiry *before;
    struct expiry after;
    period_list windows; /* What has been lost anew died within one of these. */

    const struct varve_retention *policy; /* These two are for a dry run. */
    uint64_t bytes;
};

/* A round's work in one tree. */
struct tree_round {
    struct round *round;
    const struct stored_tree *tree;
    const struct rows *rows;
    struct retained retained;
    struct id_set changed;
    struct id_set queued;  /* Those with contents to discard. */
    struct id_set expired; /* Those to drop. */
    struct id_set postponed;
    struct discard_sizes sizes;
    struct discard *discard;
};

void expiry_free(struct expiry *memory) {
    for (size_t i = 0; i < memory->rules.len; i++) VEC_FREE(&memory->rules.at[i].lost);
    for (size_t i = 0; i < memory->postponed.len; i++) id_set_free(&memory->postponed.at[i].inodes);
    VEC_FREE(&memory->rules);
    VEC_FREE(&memory->postponed);
}

static void round_free(struct round *r) {
    retained_close(&r->retained);
    expiry_free(&r->after);
    VEC_FREE(&r->windows);
    VEC_FREE(&r->forks);
    VEC_FREE(&r->trees);
}

static void tree_round_free(struct tree_round *r) {
    retained_close(&r->retained);
    id_set_free(&r->changed);
    id_set_free(&r->queued);
    id_set_free(&r->expired);
    id_set_free(&r->postponed);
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
static int list_changed(struct tree_round *r, struct period window, vv_error *err) {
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
static int find_changed(struct tree_round *r, vv_error *err) {
    const period_list *const windows = &r->round->windows;
    for (size_t i = 0; i < windows->len; i++) {
        struct period window = windows->at[i];
        while (i + 1 < windows->len &&
               windows->at[i + 1].from <= moment_from(r->rows, window.until + 1))
            window.until = windows->at[++i].until;
        window.from = VV_MAX(window.from, r->tree->forked);
        if (window.from < window.until && list_changed(r, window, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

static int add_postponed(const struct tree_round *r, struct id_set *to, vv_error *err) {
    const struct expiry *const before = r->round->before;
    for (size_t i = 0; before && i < before->postponed.len; i++)
        if (before->postponed.at[i].table == r->rows->table)
            return add_all(to, &before->postponed.at[i].inodes, err);
    return 0;
}

/* ---- Discarding contents ---- */

static int empty_queue(struct tree_round *r, vv_error *err) {
    struct round *const round = r->round;
    if (!round->fs) return discard_estimate(r->discard, round->policy, &round->bytes, err);
    return discard_apply(r->discard, err);
}

typedef VEC(struct interval) interval_list;

static int add_file(struct tree_round *r, uint64_t id, period_list *lost, interval_list *intervals,
                    vv_error *err) {
    if (retained_lost_of_file(&r->retained, id, lost, err) < 0) return vv_error_code(err);
    intervals->len = 0;
    for (const struct period *p = lost->at; p && p < lost->at + lost->len; p++)
        if (p->from > r->tree->forked &&
            !VEC_PUSH(intervals, ((struct interval){p->from, p->until})))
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
static int queue_contents(struct tree_round *r, vv_error *err) {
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

/* ---- One tree ---- */

static int drop_inodes(const struct tree_round *r, vv_error *err) {
    if (id_set_next(&r->expired, 0) == 0) return 0;
    struct fs *fs = NULL;
    if (fs_branch_open(r->round->fs, r->tree->name, &fs, err) < 0) return vv_error_code(err);
    undo_ops_begin(fs);
    const int rc = expired_inodes_drop(r->rows, &r->expired, err);
    undo_ops_end(fs);
    fs_branch_release(fs);
    return rc;
}

static int free_changed(struct tree_round *r, vv_error *err) {
    const unsigned flags = r->round->flags;
    if (queue_contents(r, err) < 0 ||
        (flags & EXPIRY_DROPS_INODES &&
         expired_inodes_find(r->rows, &r->retained, &r->changed, &r->expired, err) < 0))
        return vv_error_code(err);
    int is_due = !(flags & EXPIRY_MAY_POSTPONE) || discard_is_worthwhile(r->discard);
    if (!is_due) is_due = expired_inodes_are_worthwhile(r->rows, &r->expired, err);
    if (is_due < 0) return is_due;
    if (!is_due)
        return add_all(&r->postponed, &r->queued, err) < 0
                   ? vv_error_code(err)
                   : add_all(&r->postponed, &r->expired, err);
    r->round->after.discarded_bytes += r->sizes.taken;
    return empty_queue(r, err) < 0 ? vv_error_code(err) : drop_inodes(r, err);
}

static int run_in_tree(struct tree_round *r, vv_error *err) {
    struct round *const round = r->round;
    if (retained_open_by(r->rows, rules_hold(round->retained.rules),
                         retained_time(&round->retained), &r->retained, err) < 0 ||
        find_changed(r, err) < 0)
        return vv_error_code(err);
    retained_spare(&r->retained, &round->forks);
    /* Without news, what was too little last time still is. */
    const bool is_idle = round->flags & EXPIRY_MAY_POSTPONE && id_set_next(&r->changed, 0) == 0;
    if (add_postponed(r, is_idle ? &r->postponed : &r->changed, err) < 0 ||
        (id_set_next(&r->changed, 0) && free_changed(r, err) < 0))
        return vv_error_code(err);
    if (id_set_next(&r->postponed, 0) == 0) return 0;
    if (!VEC_PUSH(&round->after.postponed, ((struct expiry_backlog){r->rows->table, r->postponed})))
        return vv_fail_memory(err);
    r->postponed = (struct id_set){0};
    return 0;
}

/* ---- The whole ---- */

bool expiry_has_rules(struct varve *db) {
    return retained_has_rules(db);
}

/* A fork keeps its time in every rule that still had it. It is spared in the others too, so that
 * nothing which a branch is made of changes under it. */
static int find_trees(struct round *r, const struct rows *rows, vv_error *err) {
    if (trees_list(rows, &r->trees, err) < 0) return vv_error_code(err);
    for (const struct stored_tree *t = r->trees.at + 1; t < r->trees.at + r->trees.len; t++)
        if (!VEC_PUSH(&r->forks, ((struct period){t->forked, t->forked + 1})))
            return vv_fail_memory(err);
    r->forks.len = periods_merge(r->forks.at, r->forks.len);
    return 0;
}

/* It takes the rules over. */
static int run(struct round *r, const struct rows *rows, struct rules *rules, vv_error *err) {
    if (retained_open_by(rows, rules, VARVE_PRESENT, &r->retained, err) < 0 ||
        find_trees(r, rows, err) < 0)
        return vv_error_code(err);
    retained_spare(&r->retained, &r->forks);
    if (retained_list_rules(&r->retained, add_windows, r, err) < 0) return vv_error_code(err);
    VEC_SORT(&r->after.rules, compare_rules);
    r->windows.len = periods_merge(r->windows.at, r->windows.len);
    for (const struct stored_tree *t = r->trees.at; t < r->trees.at + r->trees.len; t++) {
        struct tree_round in_tree = {.round = r, .tree = t, .rows = &t->rows};
        const int rc = run_in_tree(&in_tree, err);
        tree_round_free(&in_tree);
        if (rc < 0 && !tree_is_deleted(t)) return rc;
    }
    return 0;
}

int expiry_run(struct fs *fs, struct expiry *memory, unsigned flags, vv_error *err) {
    const struct rows *const rows = fs_rows(fs_main_tree(fs));
    struct round r = {.fs = fs, .flags = flags, .before = memory};
    if (!expiry_has_rules(rows->db)) return 0;
    int rc = flags & EXPIRY_THINS_FIRST ? system_thin(rows->db, err) : 0;
    if (rc == 0) rc = run(&r, rows, system_hold_rules(rows->db), err);
    if (rc == 0 && flags & EXPIRY_DROPS_INODES) rc = dir_policies_prune(rows, err);
    if (rc == 0 && memory) {
        expiry_free(memory);
        *memory = r.after;
        r.after = (struct expiry){0};
    }
    round_free(&r);
    return rc < 0 ? vv_wrap(err, "free what directories no longer keep") : 0;
}

int expiry_estimate(const struct rows *rows, const struct varve_retention *policy, uint64_t *bytes,
                    vv_error *err) {
    struct round r = {.policy = policy};
    struct rules *planned = NULL;
    *bytes = 0;
    if (!expiry_has_rules(rows->db)) return 0;
    int rc = discard_plan_rules(rows->db, policy, &planned, err);
    if (rc == 0) rc = run(&r, rows, planned, err);
    *bytes = r.bytes;
    round_free(&r);
    return rc;
}
