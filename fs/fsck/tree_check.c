#include "fs/fsck/tree_check.h"

#include <inttypes.h>

#include "fs/fsck/actor_check.h"
#include "fs/fsck/branch_scope.h"
#include "fs/fsck/inode_scan.h"
#include "fs/history/branch_setup.h"
#include "fs/views/view_numbers.h"
#include "table/fsck.h"

bool tree_exists(const struct report *t) {
    if (!t->rows.table || !t->rows.scratch) return false;
    const struct pass p = tree_present(t, VARVE_PRESENT, false);
    vv_error ignored;
    return t->has_seed || pass_has_cells(&p, 0, 0, &ignored) != 0;
}

struct pass tree_present(const struct report *t, int64_t as_of, bool is_scratch) {
    const int64_t from = as_of == VARVE_PRESENT ? varve_last_commit(t->rows.db) : as_of;
    return (struct pass){.rows = &t->rows,
                         .has_seed = t->has_seed,
                         .is_scratch = is_scratch,
                         .as_of = is_scratch ? VARVE_PRESENT : as_of,
                         .window = {from, VARVE_FOREVER}};
}

static int64_t end_of_last_repair(struct varve *db) {
    const struct loss_records *const known = fsck_known_losses(db);
    int64_t from = ALL_TIME.from;
    for (size_t i = 0; i < known->losses.len; i++) {
        const struct loss *const loss = &known->losses.at[i];
        if (loss->kind == LOSS_COHERENCE && !loss_is_pending(loss))
            from = VV_MAX(from, loss->until);
    }
    return from;
}

struct pass tree_past(const struct report *t, int64_t as_of) {
    int64_t start = 0;
    vv_error ignored; /* The pass meets the same damage. */
    (void)branch_setup_end(&t->rows, &start, &ignored);
    struct pass p = tree_present(t, as_of, false);
    p.is_past = true;
    p.window.from = moment_from(&t->rows, VV_MAX(start, end_of_last_repair(t->rows.db)));
    return p;
}

int tree_check_header(const struct pass *p, vv_error *err) {
    if (p->has_seed) return 0;
    return pass_note(p, (struct problem){.kind = FSCK_HEADER, .period = p->window}, err,
                     "the filesystem's header is missing or cannot be read");
}

int tree_check_counter(const struct pass *p, uint64_t highest_id, vv_error *err) {
    const struct problem problem = {.kind = FSCK_COUNTER, .period = p->window};
    uint64_t limit = 0;
    const int rc = rows_get_id_limit(p->rows, &limit, err);
    if (rc < 0) return is_bad_file(rc) ? pass_note(p, problem, err, "%s", err->msg) : rc;
    if (limit > highest_id && limit >= FS_FIRST_ID && limit <= ROWS_ID_END) return 0;
    return pass_note(p, problem, err,
                     "the next inode id is %" PRIu64 ", and the highest in use %" PRIu64, limit,
                     highest_id);
}

int tree_check_views(const struct pass *p, vv_error *err) {
    const int rc = view_numbers_check(p->rows->db, err);
    return is_bad_file(rc) ? pass_note(p, (struct problem){.kind = FSCK_VIEWS}, err, "%s", err->msg)
                           : rc;
}

/* ---- Checking without repair ---- */

struct checker {
    struct report *report;
    int64_t time;
    bool is_quiet;
    uint64_t highest_id;
    /* For each tree, the times around all that is wrong in it and in its ancestors. */
    struct period *troubled;
    bool *has_problems;   /* For each tree. */
    int64_t scratch_time; /* The last commit when the table without history was begun. */
    bool is_unsure;
};

static size_t place_of_tree(const struct report *t) {
    return (size_t)(t->tree - t->trees.at);
}

static int report_any(void *context, const struct problem *problem, vv_error *err) {
    struct checker *const c = context;
    if (tree_is_deleted(c->report->tree)) return 0;
    c->has_problems[place_of_tree(c->report)] = true;
    return c->is_quiet ? 0 : report_problem(c->report, problem, NULL, err);
}

static void note_trouble(struct checker *c, struct period period) {
    struct period *const all = &c->troubled[place_of_tree(c->report)];
    *all = (struct period){VV_MIN(all->from, period.from), VV_MAX(all->until, period.until)};
}

/* Some things are checked only in the present, and nothing tells since when they are wrong. */
static int report_present(void *context, const struct problem *problem, vv_error *err) {
    note_trouble(context, ALL_TIME);
    return report_any(context, problem, err);
}

static int report_past(void *context, const struct problem *problem, vv_error *err) {
    note_trouble(context, problem->period);
    const bool is_reported =
        problem->period.until == VARVE_FOREVER && problem->kind != FSCK_UNCHECKED;
    return is_reported ? 0 : report_any(context, problem, err);
}

/* That table has no time to pin, so after any commit its cells may be of different times. */
static int report_scratch(void *context, const struct problem *problem, vv_error *err) {
    struct checker *c = context;
    if (varve_last_commit(c->report->rows.db) == c->scratch_time)
        return report_any(c, problem, err);
    if (c->is_unsure) return 0;
    c->is_unsure = true;
    const struct fsck_finding finding = {FSCK_UNCHECKED, FSCK_UNSURE,
                                         .message = "files without history changed while they were "
                                                    "checked; check again when they are at rest"};
    return report_finding(c->report, &finding, err);
}

/* A repair has checked the whole of each branch that there was, and the past before it is never
 * checked again. */
static bool has_sound_start(const struct checker *c, const struct stored_tree *branch) {
    const struct period troubled = c->troubled[branch->parent];
    const int64_t repaired = end_of_last_repair(branch->rows.db);
    if (branch->forked < repaired && !varve_table_schema_at(branch->rows.table, repaired - 1))
        return false;
    return branch->forked < troubled.from || branch->forked >= troubled.until;
}

static int check_with_history(struct checker *c, const struct id_set *only, vv_error *err) {
    struct pass present = tree_present(c->report, c->time, false);
    struct pass past = tree_past(c->report, c->time);
    present.context = past.context = c;
    present.only = past.only = only;
    present.on_problem = report_present;
    past.on_problem = report_past;
    if (inode_scan_all(&present, NULL, &c->highest_id, err) < 0) return vv_error_code(err);
    return inode_scan_all(&past, NULL, &c->highest_id, err);
}

static int check_tree(struct checker *c, vv_error *err) {
    const struct stored_tree *const tree = c->report->tree;
    c->troubled[place_of_tree(c->report)] =
        tree->name ? c->troubled[tree->parent] : (struct period){VARVE_FOREVER, 0};
    struct id_set changed = {0};
    int rc = tree->name && has_sound_start(c, tree)
                 ? branch_scope_find(tree, c->time, &changed, err)
                 : 0;
    if (rc >= 0) rc = check_with_history(c, rc ? &changed : NULL, err);
    id_set_free(&changed);
    if (rc < 0 || !tree->rows.scratch) return rc;
    struct pass scratch = tree_present(c->report, c->time, true);
    scratch.context = c;
    scratch.on_problem = report_scratch;
    c->scratch_time = varve_last_commit(tree->rows.db);
    return inode_scan_all(&scratch, NULL, &c->highest_id, err);
}

static int check_trees(struct checker *c, vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && report_select(c->report, i); i++) {
        rc = check_tree(c, err);
        if (rc < 0 && tree_is_deleted(c->report->tree)) rc = 0;
    }
    report_select(c->report, 0);
    return rc;
}

static int check_all(struct checker *c, vv_error *err) {
    struct pass present = tree_present(c->report, c->time, false);
    present.context = c;
    present.on_problem = report_any;
    if (tree_check_header(&present, err) < 0 || check_trees(c, err) < 0 ||
        tree_check_counter(&present, c->highest_id, err) < 0 ||
        actor_check(c->report, c->time, false, err) < 0)
        return vv_error_code(err);
    return tree_check_views(&present, err);
}

/* The caller frees c->has_problems. */
static int run(struct checker *c, int (*check)(struct checker *, vv_error *), vv_error *err) {
    struct moment now = {0};
    c->troubled = calloc(c->report->trees.len, sizeof *c->troubled);
    c->has_problems = calloc(c->report->trees.len, sizeof *c->has_problems);
    int rc = c->troubled && c->has_problems ? moment_pin(&c->report->rows, VARVE_PRESENT, &now, err)
                                            : vv_fail_memory(err);
    c->time = now.time;
    if (rc == 0) rc = check(c, err);
    moment_unpin(&now);
    free(c->troubled);
    return rc;
}

int tree_check(struct report *t, vv_error *err) {
    struct checker c = {.report = t};
    const int rc = tree_exists(t) ? run(&c, check_all, err) : 0;
    free(c.has_problems);
    return rc;
}

int tree_survey(struct report *t, struct tree_survey *out, vv_error *err) {
    struct checker c = {.report = t, .is_quiet = true};
    const int rc = run(&c, check_trees, err);
    *out = (struct tree_survey){c.has_problems, c.highest_id};
    return rc;
}

/* ---- Losses that were recorded by mistake ---- */

static bool has_form_of_false_loss(const struct rows *rows, const struct loss *loss) {
    return loss->kind == LOSS_CELLS && loss->table == fsck_table_id(rows->table) &&
           loss->family == FAMILY_DATA && slice_equal(loss->first_row, loss->last_row) &&
           loss->from == loss->newest && loss->blocks.len == 0;
}

/* Lost attributes would make any file look like a restored one. */
static bool has_lost_attributes(const struct rows *rows, const struct loss *suspect) {
    const struct loss_records *const known = fsck_known_losses(rows->db);
    for (const struct loss *l = known->losses.at; l && l < known->losses.at + known->losses.len;
         l++)
        if (l->kind == LOSS_CELLS && l->table == suspect->table && l->family == FAMILY_META &&
            l->from < suspect->until && suspect->from < l->until &&
            loss_has_row(l, suspect->first_row))
            return true;
    return false;
}

/* Only a restore commits data without attributes. So the file is a restored one, and whole, if a
 * single version of its attributes lasts through the loss's times, data came after that version,
 * and none of the data is missing. */
static int is_whole_restored_file(const struct pass *p, const struct loss *loss, vv_error *err) {
    struct inode_summary f;
    const int rc = inode_scan_one(p, rows_id_of(loss->first_row), &f, err);
    if (rc < 0) return ignore_damage(rc);
    return f.has_attr && f.attr_committed <= loss->from && f.newest_data > loss->from &&
           f.counts[COUNT_PAGES] == f.attr.pages && f.data_end <= f.attr.size;
}

int report_if_false_loss(struct report *t, const struct loss *loss, const char *remedy,
                         vv_error *err) {
    if (!t->rows.table || !has_form_of_false_loss(&t->rows, loss) ||
        has_lost_attributes(&t->rows, loss))
        return 0;
    struct pass p = tree_past(t, varve_last_commit(t->rows.db));
    p.window =
        (struct period){moment_from(&t->rows, loss->from), moment_from(&t->rows, loss->until)};
    const int is_false = p.window.from < p.window.until ? is_whole_restored_file(&p, loss, err) : 0;
    if (is_false <= 0) return is_false;
    const struct problem problem = {FSCK_FALSE_LOSS, rows_id_of(loss->first_row), p.window, NULL,
                                    "an earlier repair took this past for lost, but it is whole"};
    return report_problem(t, &problem, remedy, err) < 0 ? vv_error_code(err) : 1;
}
