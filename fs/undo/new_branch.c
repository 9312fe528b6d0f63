/* Makes a branch of a past time. A view of that time hides ignored and purged files as it reads,
 * but reads of a branch's present do not check for those. So the new branch deletes them: this
 * marks what a view would reach, and sweeps the rest. */
#include "fs/undo/new_branch.h"

#include "base/cancel.h"
#include "fs/core/actor.h"
#include "fs/core/branches.h"
#include "fs/core/tree_walk.h"
#include "fs/history/discarded.h"
#include "fs/history/id_set.h"
#include "fs/history/retained_paths.h"
#include "fs/history/trees.h"
#include "table/fsck.h"
#include "table/system_tables.h"

enum {
    EDITS_PER_BATCH = 1 << 12
};

struct setup {
    const struct rows *rows;
    int64_t forked;
    struct retained retained;
    struct id_set purge_marked; /* Since the fork. */
    struct id_set reached;
    struct id_set emptied;    /* The directories among those that were ignored. */
    struct id_set miscounted; /* And the inodes that may have lost a name or an entry. */
    struct varve_batch *batch;
    uint64_t edits;
};

static struct fs_ref at_fork(const struct setup *s, uint64_t id) {
    return (struct fs_ref){id, s->forked};
}

/* ---- What the time has lost ---- */

static int refuse_if_expired(struct setup *s, vv_error *err) {
    const int state = retained_state_of(&s->retained, at_fork(s, FS_ROOT_ID), err);
    if (state == RETAINED_EXPIRED)
        return vv_fail(err, -ERANGE, "only some directories have kept that time");
    return state < 0 ? state
                     : retained_require_below(&s->retained, "", NULL, (struct visibility){0},
                                              s->forked, err);
}

static int find_purge_marks(struct setup *s, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query query = {.from_row = rows_id_key(&from, FS_ROOT_ID),
                                      .to_row = rows_id_key(&to, ROWS_ID_END),
                                      .families = FAMILY_BIT(FAMILY_META)};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(s->rows->marks, &query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        if (cell.committed > s->forked &&
            slice_equal(cell.column.qualifier, slice_of_string(ROWS_PURGED)))
            rc = id_set_add(&s->purge_marked, rows_id_of(cell.column.row), err);
    varve_scan_close(scan);
    return rc;
}

/* A quota may be discarding in an ancestor, and have begun before the fork was there to be spared.
 * It has committed its marks by then. */
static void wait_for_discards(const struct setup *s) {
    if (!id_set_next(&s->purge_marked, 0)) return;
    fsck_hold_past(system_store(s->rows->db));
    fsck_release_past(system_store(s->rows->db));
}

/* ---- Marking ---- */

static int reach(struct setup *s, uint64_t id, uint32_t type, vv_error *err) {
    if (cancel_check(err) < 0 || id_set_add(&s->reached, id, err) < 0) return vv_error_code(err);
    if (!id_set_has(&s->purge_marked, id)) return 0;
    if (id_set_add(&s->miscounted, id, err) < 0) return vv_error_code(err);
    return S_ISREG(type) ? discarded_refuse(s->rows, at_fork(s, id), NULL, err) : 0;
}

static int enter(void *context, const struct tree_position *at, vv_error *err) {
    struct setup *const s = context;
    const uint64_t id = at->entry->id;
    if (reach(s, id, at->entry->type, err) < 0) return vv_error_code(err);
    if (!S_ISDIR(at->entry->type)) return 0;
    const int state = retained_state_of(&s->retained, at_fork(s, id), err);
    if (state != RETAINED_IGNORED) return state < 0 ? state : 1;
    /* Even if it has no entry left, its attributes count those that were dropped. */
    return id_set_add(&s->emptied, id, err) < 0 || id_set_add(&s->miscounted, id, err) < 0
               ? vv_error_code(err)
               : 0;
}

static int leave(void *context, const struct tree_position *at, vv_error *err) {
    (void)context, (void)at, (void)err;
    return 0;
}

static int mark(struct setup *s, vv_error *err) {
    static const struct tree_visitor marking = {enter, leave, 0};
    if (reach(s, FS_ROOT_ID, S_IFDIR, err) < 0) return vv_error_code(err);
    return tree_walk(s->rows, at_fork(s, FS_ROOT_ID), NULL, &marking, s, err);
}

/* ---- Sweeping ---- */

static int count_edit(struct setup *s, vv_error *err) {
    return ++s->edits % EDITS_PER_BATCH ? 0 : varve_batch_commit(s->batch, NULL, err);
}

static bool keeps_entries(const struct setup *s, uint64_t dir) {
    return id_set_has(&s->reached, dir) && !id_set_has(&s->emptied, dir);
}

static int is_stray_name(const struct setup *s, const struct varve_cell *cell, vv_error *err) {
    uint64_t dir = rows_id_of(cell->column.row);
    char name[FS_MAX_NAME + 1];
    if (cell->column.family == FAMILY_LINK && rows_decode_link(cell, &dir, name, err) < 0)
        return vv_error_code(err);
    if (!keeps_entries(s, dir)) return true;
    return id_set_has(&s->purge_marked, dir) ? rows_is_purged(s->rows, cell, err) : false;
}

static int sweep_cell(struct setup *s, const struct varve_cell *cell, vv_error *err) {
    const uint64_t id = rows_id_of(cell->column.row);
    const bool is_reached = id_set_has(&s->reached, id);
    if (cell->column.family == FAMILY_META) {
        if (is_reached || !slice_equal(cell->column.qualifier, slice_of_string(ROWS_ATTR)))
            return 0;
        rows_delete_orphan(s->rows, s->batch, id);
        return count_edit(s, err);
    }
    if (cell->column.family == FAMILY_LINK && !is_reached) return 0; /* It goes with its row. */
    const int is_stray = is_stray_name(s, cell, err);
    if (is_stray <= 0) return is_stray;
    varve_delete_column(s->batch, s->rows->table, &cell->column);
    if (is_reached && id_set_add(&s->miscounted, id, err) < 0) return vv_error_code(err);
    return count_edit(s, err);
}

/* A walk would miss some: an interrupted expiry leaves inodes whose entries have gone. */
static int sweep(struct setup *s, vv_error *err) {
    struct rows_key from;
    const struct varve_query query = {.from_row = rows_id_key(&from, FS_ROOT_ID),
                                      .families = FAMILY_BIT(FAMILY_ENTRY) |
                                                  FAMILY_BIT(FAMILY_META) | FAMILY_BIT(FAMILY_LINK),
                                      .as_of = s->forked};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(s->rows->table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        rc = cancel_check(err) < 0 ? vv_error_code(err) : sweep_cell(s, &cell, err);
    varve_scan_close(scan);
    return rc < 0 ? rc : varve_batch_commit(s->batch, NULL, err);
}

/* ---- Counting again ---- */

static bool count_entry(void *context, const struct fs_entry *entry) {
    struct fs_attr *const dir = context;
    dir->size++;
    dir->nlink += S_ISDIR(entry->type);
    return true;
}

static int count_link(void *context, struct fs_name name, vv_error *err) {
    (void)name, (void)err;
    ((struct fs_attr *)context)->nlink++;
    return 0;
}

static int recount(struct setup *s, uint64_t id, vv_error *err) {
    struct fs_attr old;
    if (history_get_attr(s->rows, at_fork(s, id), &old, err) < 0) return vv_error_code(err);
    const bool is_dir = S_ISDIR(old.mode);
    if (is_dir && !fs_holds_history(&old)) return 0;
    struct fs_attr attr = old;
    attr.size = is_dir ? 0 : old.size;
    attr.nlink = is_dir ? 2 : 0;
    if ((is_dir ? rows_list_entries(s->rows, fs_live(id), FS_COOKIE_START, count_entry, &attr, err)
                : links_list(s->rows, fs_live(id), count_link, &attr, err)) < 0)
        return vv_error_code(err);
    if (attr.size == old.size && attr.nlink == old.nlink) return 0;
    attr.actor = ACTOR_UNKNOWN; /* Or it would pass for a change by whoever made the last. */
    rows_put_attr(s->rows, s->batch, &attr);
    return count_edit(s, err);
}

/* ---- The whole ---- */

static int run(struct setup *s, vv_error *err) {
    if (retained_open(s->rows, s->forked, &s->retained, err) < 0 || refuse_if_expired(s, err) < 0 ||
        find_purge_marks(s, err) < 0)
        return vv_error_code(err);
    if (!retained_may_have_ignored(&s->retained, s->forked) && !id_set_next(&s->purge_marked, 0))
        return 0;
    wait_for_discards(s);
    if (mark(s, err) < 0 || system_tables_batch_new(s->rows->db, &s->batch, err) < 0 ||
        sweep(s, err) < 0)
        return vv_error_code(err);
    for (uint64_t id = 0; (id = id_set_next(&s->miscounted, id));)
        if (recount(s, id, err) < 0) return vv_error_code(err);
    if (s->edits == 0) return 0;
    branch_setup_put_end(s->rows, s->batch);
    return varve_batch_commit(s->batch, NULL, err);
}

/* No purge runs meanwhile, and the fork keeps the time from losing more. */
static int set_up(void *context, struct fs *branch, vv_error *err) {
    (void)context;
    struct setup s = {.rows = fs_rows(branch), .forked = tree_forked(fs_rows(branch))};
    const int rc = run(&s, err);
    varve_batch_free(s.batch);
    retained_close(&s.retained);
    id_set_free(&s.purge_marked);
    id_set_free(&s.reached);
    id_set_free(&s.emptied);
    id_set_free(&s.miscounted);
    return rc;
}

/* A time within the setup of the parent, or of an ancestor, shows the same as its start. */
static int avoid_setups(const struct rows *rows, int64_t *time, vv_error *err) {
    period_list setups = {0};
    const int rc = branch_setup_list(rows, &setups, err);
    const struct period *const setup = period_around(&setups, *time);
    if (setup) *time = setup->from;
    VEC_FREE(&setups);
    return rc;
}

int new_branch(struct fs *parent, const char *name, int64_t time, vv_error *err) {
    if (time == VARVE_PRESENT) return fs_branch_create(parent, name, time, err);
    if (avoid_setups(fs_rows(parent), &time, err) < 0) return vv_error_code(err);
    return fs_branch_create_with(parent, name, time, set_up, NULL, err);
}
