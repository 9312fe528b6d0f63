#include "fs/fsck/actor_check.h"

#include "fs/core/actor_rows.h"
#include "fs/fsck/branch_scope.h"
#include "fs/fsck/tree_check.h"
#include "table/system_tables.h"

enum {
    CACHED_ACTORS = 1 << 10
};

struct checking {
    struct report *report;
    struct actor_rows rows;
    struct varve_batch *batch; /* NULL unless it repairs. */
    struct actor_counters seen;
    uint64_t malformed;
    uint64_t unindexed;
    /* For each actor, the group of ids that its runs' indexes were last asked about, plus 1. */
    struct asked {
        uint32_t actor;
        uint32_t run;
        uint64_t group;
    } asked[CACHED_ACTORS];
};

static int report_fault(const struct checking *c, const char *message, const char *remedy,
                        vv_error *err) {
    const struct problem problem = {.kind = FSCK_ACTORS, .message = message};
    return report_problem(c->report, &problem, c->batch ? remedy : NULL, err);
}

static int check_cells(struct checking *c, vv_error *err) {
    if (!c->rows.table) return 0;
    struct varve_scan *scan = NULL;
    int rc = varve_scan_open(c->rows.table, &(struct varve_query){0}, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;) {
        rc = 0;
        if (actor_rows_check_cell(&cell, &c->seen, err) == 0) continue;
        c->malformed++;
        if (!c->batch) continue;
        varve_delete_column(c->batch, c->rows.table, &cell.column);
        rc = varve_batch_commit(c->batch, NULL, err);
    }
    varve_scan_close(scan);
    return rc;
}

/* The index is read first, because retention may remove a run with its index at any moment. */
static int check_indexes(struct checking *c, uint32_t number, uint64_t id, vv_error *err) {
    for (struct run run; number; number = run.parent) {
        const int is_indexed = actor_rows_get_index(&c->rows, number, id, err);
        const int found =
            is_indexed < 0 ? is_indexed : actor_rows_get_run(&c->rows, number, &run, err);
        if (found <= 0) return ignore_damage(found);
        if (is_indexed) continue;
        c->unindexed++;
        if (!c->batch) continue;
        actor_rows_put_index(&c->rows, c->batch, number, id);
        if (varve_batch_commit(c->batch, NULL, err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* An actor that is missing is no fault, since retention removes actors before their attributes. */
static int check_attr(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    (void)period;
    struct checking *const c = context;
    struct fs_attr attr;
    if (!slice_equal(cell->column.qualifier, slice_of_string(ROWS_ATTR)) ||
        rows_decode_attr(cell, &attr, err) < 0 || !attr.actor || attr.id >= ROWS_ID_END)
        return 0;
    c->seen.actors = VV_MAX(c->seen.actors, attr.actor);
    struct asked *const asked = &c->asked[attr.actor % CACHED_ACTORS];
    if (asked->actor != attr.actor) {
        struct actor actor;
        const int found = actor_rows_get_actor(&c->rows, attr.actor, &actor, err);
        if (ignore_damage(found) < 0) return found;
        *asked = (struct asked){attr.actor, found > 0 ? actor.run : 0, 0};
    }
    const uint64_t group = attr.id / RUN_INDEX_GROUP + 1;
    if (asked->group == group) return 0;
    asked->group = group;
    return check_indexes(c, asked->run, attr.id, err);
}

/* A number that was handed out again would give old changes to a new actor. */
static int check_counters(struct checking *c, vv_error *err) {
    struct actor_counters stored;
    const int found = actor_rows_get_counters(&c->rows, &stored, err);
    if (ignore_damage(found) < 0) return found;
    if (found >= 0 && stored.actors >= c->seen.actors && stored.runs >= c->seen.runs) return 0;
    if (c->batch) {
        if (actor_rows_make(c->rows.db, &c->rows, err) < 0) return vv_error_code(err);
        actor_rows_put_counters(&c->rows, c->batch, c->seen);
        if (varve_batch_commit(c->batch, NULL, err) < 0) return vv_error_code(err);
    }
    return report_fault(c, "the count of actors or of runs is lost or too low", "it is put right",
                        err);
}

static int check_tree(struct checking *c, int64_t as_of, vv_error *err) {
    const struct stored_tree *const tree = c->report->tree;
    struct id_set changed = {0};
    struct pass past = tree_past(c->report, as_of);
    past.window.from = moment_from(past.rows, tree_own_times(tree).from);
    int rc = tree->name ? branch_scope_find(tree, as_of, &changed, err) : 0;
    if (rc > 0) past.only = &changed;
    if (rc >= 0)
        rc = pass_scan_all(&past, FAMILY_BIT(FAMILY_META),
                           &(struct pass_hooks){c, check_attr, NULL}, err);
    id_set_free(&changed);
    return rc < 0 && tree_is_deleted(tree) ? 0 : rc;
}

static int check_all(struct checking *c, int64_t as_of, vv_error *err) {
    int rc = check_cells(c, err);
    /* What cannot be read has been reported with the store's files. */
    if (ignore_damage(rc) < 0) return rc;
    rc = 0;
    for (size_t i = 0; rc == 0 && report_select(c->report, i); i++) rc = check_tree(c, as_of, err);
    report_select(c->report, 0);
    if (rc == 0 && c->malformed)
        rc = report_fault(c, "some records of actors or runs are malformed",
                          "they are deleted, and their changes show as unknown", err);
    if (rc == 0 && c->unindexed)
        rc = report_fault(c, "the index of runs lacks some files that they changed",
                          "they are added to it", err);
    return rc < 0 ? rc : check_counters(c, err);
}

int actor_check(struct report *t, int64_t as_of, bool repairs, vv_error *err) {
    struct checking c = {.report = t};
    int rc = actor_rows_find(t->rows.db, &c.rows, err);
    if (rc == 0 && repairs) rc = system_tables_batch_new(t->rows.db, &c.batch, err);
    if (rc == 0) rc = check_all(&c, as_of, err);
    varve_batch_free(c.batch);
    return rc;
}
