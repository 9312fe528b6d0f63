#include "fs/fsck/inode_scan.h"

#include <inttypes.h>

#include "base/cancel.h"
#include "base/env/object.h"
#include "fs/fsck/name_pairs.h"
#include "fs/undo/id_map.h"

enum {
    STEPS_PER_SHORTCUT = 64
};

/* What earlier climbs have found, so that a deep tree is not climbed anew from each directory. For
 * some of the directories on the way: the top, and 1 more than the time of the climb. */
struct shortcuts {
    struct id_map tops;
    struct id_map times;
};

struct inode_scan {
    const struct pass *pass;
    struct pass counting; /* The same, but it ignores the problems of staged copies. */
    inode_summary_visitor *visit;
    uint64_t highest_id;
    object_ids orphans; /* In order. */
    bool has_all_orphans;
    struct inode_counts counter;
    bool is_counting; /* Else the inode's cells could not all be read. */
    int64_t oldest_attr;
    struct name_pairs pairs;
    struct shortcuts shortcuts;
};

static int climb_noting(const struct inode_scan *s, struct fs_ref from, uint64_t *top,
                        object_ids *passed, vv_error *err) {
    *top = from.id;
    /* Brent's method: a loop further up comes back to the mark. */
    for (uint64_t steps = 1, mark = 0; *top != FS_ROOT_ID && *top != mark; steps++) {
        if (id_map_get(&s->shortcuts.times, *top) == (uint64_t)from.as_of + 1) {
            *top = id_map_get(&s->shortcuts.tops, *top);
            return *top == FS_ROOT_ID;
        }
        if (cancel_check(err) < 0) return vv_error_code(err);
        if (steps % STEPS_PER_SHORTCUT == 0 && !VEC_PUSH(passed, *top)) return vv_fail_memory(err);
        if ((steps & (steps - 1)) == 0) mark = *top;
        char name[FS_MAX_NAME + 1];
        const int found =
            rows_get_link(s->pass->rows, (struct fs_ref){*top, from.as_of}, top, name, err);
        if (found <= 0) return found;
        if (*top == from.id) break;
    }
    return 1;
}

/* Follows names upwards, until it reaches the root or an inode without a name, or finds a loop.
 * Returns 0 for an inode without a name, and else 1. */
static int climb(struct inode_scan *s, struct fs_ref from, uint64_t *top, vv_error *err) {
    object_ids passed = {0};
    int rc = climb_noting(s, from, top, &passed, err);
    const bool is_loop = rc > 0 && *top != FS_ROOT_ID;
    for (size_t i = 0; rc >= 0 && !is_loop && *top && i < passed.len; i++)
        if (id_map_set(&s->shortcuts.tops, passed.at[i], *top, err) < 0 ||
            id_map_set(&s->shortcuts.times, passed.at[i], (uint64_t)from.as_of + 1, err) < 0)
            rc = vv_error_code(err);
    VEC_FREE(&passed);
    return rc;
}

/* ---- One inode ---- */

/* A restore builds a tree below an orphan, whose counts are right only once it is in place. */
static int note_unless_staged(void *context, const struct problem *problem, vv_error *err) {
    struct inode_scan *s = context;
    const struct pass *const p = s->pass;
    const int64_t time = p->is_past ? period_last(p->rows, problem->period, p->as_of) : p->as_of;
    uint64_t top = 0;
    const int has_name = climb(s, (struct fs_ref){problem->id, time}, &top, err);
    if (ignore_damage(has_name) < 0) return has_name;
    if (has_name == 0 && (p->is_past || object_ids_have(&s->orphans, top))) return 0;
    return p->on_problem(p->context, problem, err);
}

static int recount(void *context, const struct varve_cell *cell, struct period period,
                   vv_error *err) {
    return ignore_damage(inode_counts_add(context, cell, period, err));
}

static int count_again(struct inode_counts *t, const struct pass *p, uint64_t id, vv_error *err) {
    inode_counts_begin(t, id, p->window);
    const int rc = pass_scan_ids(p, id, id + 1, 0, recount, t, err);
    return rc < 0 ? rc : inode_counts_verify(t, p, err);
}

int inode_scan_one(const struct pass *p, uint64_t id, struct inode_summary *out, vv_error *err) {
    struct pass quiet = *p;
    quiet.on_problem = pass_ignore;
    struct inode_counts t = {0};
    const int rc = count_again(&t, &quiet, id, err);
    *out = t.summary;
    inode_counts_free(&t);
    return rc;
}

static int verify_older_versions(struct inode_scan *s, vv_error *err) {
    struct pass older = s->counting;
    int rc = 0;
    while (rc == 0 && s->counter.window.from > older.window.from) {
        older.window.until = s->counter.window.from;
        rc = count_again(&s->counter, &older, s->counter.summary.id, err);
    }
    return rc;
}

static int verify_present(struct inode_scan *s, vv_error *err) {
    const struct pass *const p = &s->counting;
    const struct inode_summary *const f = &s->counter.summary;
    if (!f->has_attr || !pass_has_inode(p, f->id)) return 0;
    const bool is_root = f->id == FS_ROOT_ID;
    const uint64_t parent = is_root ? FS_ROOT_ID : f->named_in;
    struct problem problem = {.id = f->id, .period = p->window};
    int rc = 0;
    problem.kind = FSCK_UNREACHABLE;
    if (!f->counts[COUNT_NAMES] && !is_root && s->has_all_orphans)
        rc = pass_note(p, problem, err, "it has no name, and is not listed as deleted");
    problem.kind = FSCK_DIRECTORY;
    if (rc == 0 && S_ISDIR(f->attr.mode) && f->counts[COUNT_NAMES] == !is_root &&
        f->attr.parent != parent)
        rc = pass_note(p, problem, err, "its parent is not the directory that it is in");
    problem.kind = FSCK_LINK_COUNT;
    if (rc == 0 && is_root && f->attr.nlink == 0)
        rc = pass_note(p, problem, err, "its attributes say that it is deleted");
    problem.kind = FSCK_XATTRS;
    if (rc == 0 && f->attr.known_xattrs != f->known_xattrs)
        rc = pass_note(p, problem, err, "its attributes are wrong about its ACLs or capabilities");
    return rc;
}

static int end_inode(struct inode_scan *s, vv_error *err) {
    if (!s->is_counting) return 0;
    s->is_counting = false;
    if (inode_counts_verify(&s->counter, &s->counting, err) < 0) return vv_error_code(err);
    if (s->pass->is_past) return verify_older_versions(s, err);
    const struct inode_summary *const f = &s->counter.summary;
    if (verify_present(s, err) < 0) return vv_error_code(err);
    return s->visit ? s->visit(s->pass->context, f, object_ids_have(&s->orphans, f->id), err) : 0;
}

static void begin_inode(struct inode_scan *s, uint64_t id) {
    inode_counts_begin(&s->counter, id, s->pass->window);
    s->is_counting = true;
    s->oldest_attr = 0;
}

/* ---- Single cells ---- */

/* Climbing from every directory would be slow. But every loop has a directory that is no newer than
 * its parent; and in the past, one whose move closed the loop. So only those are tried, unless the
 * pass may have left them out. */
static int look_for_cycle(struct inode_scan *s, const struct name_cell *link,
                          const struct varve_cell *cell, struct period period, vv_error *err) {
    const struct pass *const p = s->pass;
    if (!p->only && link->name.dir < link->id && !(p->is_past && cell->committed > s->oldest_attr))
        return 0;
    uint64_t top = 0;
    const int rc = climb(s, (struct fs_ref){link->id, pass_time(p, period)}, &top, err);
    if (rc <= 0 || top != link->id) return ignore_damage(VV_MIN(rc, 0));
    return pass_note(p, (struct problem){FSCK_CYCLE, link->id, period, NULL, NULL}, err,
                     "it is its own ancestor");
}

static int take_orphan(struct inode_scan *s, const struct varve_cell *cell, vv_error *err) {
    const struct pass *const p = s->pass;
    uint64_t id = 0;
    const int is_orphan = rows_decode_orphan(cell, &id, err);
    struct problem problem = {FSCK_MALFORMED, id, p->window, cell, NULL};
    if (is_orphan <= 0) return is_orphan ? pass_note(p, problem, err, "%s", err->msg) : 0;
    if (!VEC_PUSH(&s->orphans, id)) return vv_fail_memory(err);
    struct link_name link;
    const int has_name = id == FS_ROOT_ID ? 1
                                          : rows_get_link(p->rows, (struct fs_ref){id, p->as_of},
                                                          &link.dir, link.name, err);
    if (has_name <= 0) return ignore_damage(has_name);
    problem.kind = FSCK_ORPHAN;
    return pass_note(p, problem, err, "it has a name, but the next mount would delete it");
}

/* Whether a directory's entries belong in the table, as far as can be told. */
static bool takes_entries(const struct inode_scan *s) {
    const struct pass *const p = s->pass;
    const struct inode_summary *const f = &s->counter.summary;
    if (pass_has_inode(p, f->id))
        return p->is_past || !f->has_attr || fs_holds_history(&f->attr) != p->is_scratch;
    struct fs_attr dir;
    vv_error ignored;
    const int found = rows_get_attr(p->rows, fs_live(f->id), &dir, &ignored);
    return found < 0 || (found && p->is_scratch && !fs_holds_history(&dir));
}

/* Checks that the cell's key and table are right. Decodes it into *half if it is an entry or a
 * link. */
static int check_key(const struct inode_scan *s, const struct varve_cell *cell,
                     struct name_cell *half, vv_error *err) {
    const struct pass *const p = s->pass;
    const uint64_t id = rows_id_of(cell->column.row);
    if (is_name_cell(cell) && name_cell_decode(cell, half, err) < 0) return vv_error_code(err);
    const bool may_be_visitor = p->is_scratch && cell->column.family <= FAMILY_META;
    if ((!pass_has_inode(p, id) && !may_be_visitor) ||
        (is_name_cell(cell) && !pass_has_inode(p, half->id)) ||
        (cell->column.family == FAMILY_ENTRY && !takes_entries(s)))
        return vv_fail(err, -EBADMSG, "a cell in the wrong table");
    struct rows_key key;
    if (cell->column.family != FAMILY_ENTRY) {
        const bool fits = (id == FS_ROOT_ID || id >= FS_FIRST_ID) &&
                          slice_equal(cell->column.row, rows_id_key(&key, id));
        return fits ? 0 : vv_fail(err, -EBADMSG, "a row that no inode could have");
    }
    if (!p->has_seed ||
        slice_equal(cell->column.row, rows_entry_key(p->rows, &key, link_name_of(&half->name))))
        return 0;
    return vv_fail(err, -EBADMSG, "an entry that a lookup would not find");
}

static int take_cell(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct inode_scan *s = context;
    const struct pass *const p = s->pass;
    const uint64_t id = rows_id_of(cell->column.row);
    if (id == 0) return p->is_past ? 0 : take_orphan(s, cell, err);
    if (!s->is_counting || id != s->counter.summary.id) {
        if (end_inode(s, err) < 0) return vv_error_code(err);
        begin_inode(s, id);
    }
    struct name_cell half = {0};
    int rc = check_key(s, cell, &half, err);
    if (rc == 0) rc = inode_counts_add(&s->counter, cell, period, err);
    if (rc == -EBADMSG)
        return pass_note(p, (struct problem){FSCK_MALFORMED, id, period, cell, NULL}, err, "%s",
                         err->msg);
    s->highest_id =
        VV_MAX(s->highest_id, VV_MAX(id & ~FS_NO_HISTORY_BIT, half.id & ~FS_NO_HISTORY_BIT));
    if (!s->counter.is_sealed) s->oldest_attr = cell->committed;
    if (rc < 0 || !is_name_cell(cell)) return rc;

    const bool is_entry = cell->column.family == FAMILY_ENTRY;
    if (!is_entry) half.type = s->counter.summary.attr.mode & S_IFMT;
    if (name_is_covered(p, &half)) name_pairs_add(&s->pairs, &half, is_entry, period);
    return is_entry || !S_ISDIR(half.type) ? 0 : look_for_cycle(s, &half, cell, period, err);
}

static int take_gap(void *context, uint64_t first, uint64_t end, vv_error *err) {
    struct inode_scan *s = context;
    const struct pass *const p = s->pass;
    if (s->counter.summary.id >= first && s->counter.summary.id < end) s->is_counting = false;
    if (first == 0) s->has_all_orphans = false;
    return pass_note(p, (struct problem){.kind = FSCK_UNCHECKED, .period = p->window}, err,
                     "the %s of inodes %" PRIu64 " to %" PRIu64 " cannot be read",
                     p->is_past ? "past" : "present", first, end - 1);
}

int inode_scan_all(const struct pass *p, inode_summary_visitor *visit, uint64_t *highest_id,
                   vv_error *err) {
    struct inode_scan *const s = calloc(1, sizeof *s);
    if (!s) return vv_fail_memory(err);
    s->pass = p;
    s->counting = *p;
    s->counting.context = s;
    s->counting.on_problem = note_unless_staged;
    s->visit = visit;
    s->has_all_orphans = true;
    /* The root is checked even if it has no cell. */
    if (pass_covers(p, FS_ROOT_ID)) begin_inode(s, FS_ROOT_ID);
    int rc = pass_scan_all(p, 0, &(struct pass_hooks){s, take_cell, take_gap}, err);
    if (rc == 0) rc = end_inode(s, err);
    if (rc == 0) rc = name_pairs_verify(&s->pairs, p, err);
    *highest_id = VV_MAX(*highest_id, s->highest_id);
    inode_counts_free(&s->counter);
    VEC_FREE(&s->orphans);
    id_map_free(&s->shortcuts.tops);
    id_map_free(&s->shortcuts.times);
    free(s);
    return rc;
}
