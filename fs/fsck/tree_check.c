#include "fs/fsck/tree_check.h"

#include <inttypes.h>

#include "fs/fsck/actor_check.h"
#include "fs/fsck/inode_scan.h"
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

struct pass tree_past(const struct report *t, int64_t as_of) {
    const struct loss_records *const known = fsck_known_losses(t->rows.db);
    int64_t from = ALL_TIME.from;
    for (size_t i = 0; i < known->losses.len; i++) {
        const struct loss *const loss = &known->losses.at[i];
        if (loss->kind == LOSS_COHERENCE && !loss_is_pending(loss))
            from = VV_MAX(from, loss->until);
    }
    struct pass p = tree_present(t, as_of, false);
    p.is_past = true;
    p.window.from = moment_from(&t->rows, from);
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
    int64_t scratch_time; /* The last commit when the table without history was begun. */
    bool is_unsure;
};

static int report_present(void *context, const struct problem *problem, vv_error *err) {
    return report_problem(((struct checker *)context)->report, problem, NULL, err);
}

static int report_past(void *context, const struct problem *problem, vv_error *err) {
    const bool is_reported =
        problem->period.until == VARVE_FOREVER && problem->kind != FSCK_UNCHECKED;
    return is_reported ? 0 : report_present(context, problem, err);
}

/* That table has no time to pin, so after any commit its cells may be of different times. */
static int report_scratch(void *context, const struct problem *problem, vv_error *err) {
    struct checker *c = context;
    if (varve_last_commit(c->report->rows.db) == c->scratch_time)
        return report_present(c, problem, err);
    if (c->is_unsure) return 0;
    c->is_unsure = true;
    const struct fsck_finding finding = {FSCK_UNCHECKED, FSCK_UNSURE,
                                         .message = "files without history changed while they were "
                                                    "checked; check again when they are at rest"};
    return report_finding(c->report, &finding, err);
}

static int check_at(struct report *t, int64_t time, vv_error *err) {
    struct checker c = {.report = t};
    struct pass present = tree_present(t, time, false);
    struct pass past = tree_past(t, time);
    struct pass scratch = tree_present(t, time, true);
    present.context = past.context = scratch.context = &c;
    present.on_problem = report_present;
    past.on_problem = report_past;
    scratch.on_problem = report_scratch;
    uint64_t highest_id = 0;
    if (tree_check_header(&present, err) < 0 ||
        inode_scan_all(&present, NULL, &highest_id, err) < 0 ||
        inode_scan_all(&past, NULL, &highest_id, err) < 0)
        return vv_error_code(err);
    c.scratch_time = varve_last_commit(t->rows.db);
    if (inode_scan_all(&scratch, NULL, &highest_id, err) < 0 ||
        tree_check_counter(&present, highest_id, err) < 0 || actor_check(t, time, false, err) < 0)
        return vv_error_code(err);
    return tree_check_views(&present, err);
}

int tree_check(struct report *t, vv_error *err) {
    if (!tree_exists(t)) return 0;
    struct moment now = {0};
    int rc = moment_pin(&t->rows, VARVE_PRESENT, &now, err);
    if (rc == 0) rc = check_at(t, now.time, err);
    moment_unpin(&now);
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
