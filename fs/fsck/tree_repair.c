#include "fs/fsck/tree_repair.h"

#include "fs/fsck/actor_check.h"
#include "fs/fsck/inode_scan.h"
#include "fs/fsck/tree_check.h"
#include "fs/views/view_numbers.h"
#include "table/fsck.h"
#include "table/system_tables.h"

enum {
    MAX_ROUNDS = 16 /* A few suffice. Whatever is left after these, the last check reports. */
};

/* ---- The past ---- */

static bool is_explained(const struct repair_state *m, vv_slice row, struct period period) {
    const struct loss_records *const known = fsck_known_losses(m->rows->db);
    for (const struct loss *l = known->losses.at; l && l < known->losses.at + known->losses.len;
         l++) {
        const bool has_content =
            l->kind == LOSS_CELLS && l->table == fsck_table_id(m->rows->table) &&
            (l->family == FAMILY_DATA || l->family == FAMILY_META) && loss_has_row(l, row);
        if ((has_content || l->kind == LOSS_COMMITS) &&
            moment_from(m->rows, l->from) <= period.from &&
            moment_from(m->rows, l->until) >= period.until)
            return true;
    }
    return false;
}

static bool has_untraced_loss(const struct repair_state *m) {
    const struct loss_records *const known = fsck_known_losses(m->rows->db);
    for (size_t i = 0; i < known->losses.len; i++)
        if (loss_is_untraced(&known->losses.at[i])) return true;
    return false;
}

/* The past cannot be changed. A file in it is made to fail only if cells are gone without a trace,
 * in which case the store did not open at all. Otherwise whatever could be read stays readable. */
static int record_past(void *context, const struct problem *problem, vv_error *err) {
    struct repair_state *m = context;
    struct rows_key key;
    const vv_slice row = rows_id_key(&key, problem->id);
    const struct loss loss = {.kind = LOSS_CELLS,
                              .table = fsck_table_id(m->rows->table),
                              .family = FAMILY_DATA,
                              .first_row = row,
                              .last_row = row,
                              .from = problem->period.from,
                              .newest = problem->period.from,
                              .until = problem->period.until};
    const bool is_lost = problem->kind == FSCK_CONTENT && has_untraced_loss(m);
    if (repair_mark(m, err) < 0 || (is_lost && loss_records_add(m->losses, &loss, err) < 0))
        return vv_error_code(err);
    if (problem->period.until == VARVE_FOREVER || is_explained(m, row, problem->period)) return 0;
    return report_problem(m->report, problem,
                          is_lost ? "this is now a known loss" : "the past stays as it is", err);
}

static int count_problem(void *count, const struct problem *problem, vv_error *err) {
    (void)problem, (void)err;
    ++*(uint64_t *)count;
    return 0;
}

/* Returns whether there were any. */
static int drop_false_losses(struct repair_state *m, vv_error *err) {
    const size_t count = m->losses->losses.len;
    for (size_t i = count; i-- > 0;) {
        const int is_false =
            report_if_false_loss(m->report, &m->losses->losses.at[i], "it can be read again", err);
        if (is_false < 0) return is_false;
        if (is_false) loss_records_remove(m->losses, i);
    }
    return m->losses->losses.len < count;
}

/* The repair that recorded false losses also claimed that the tree had been inconsistent. */
static void drop_earlier_marks(struct repair_state *m) {
    for (size_t i = m->losses->losses.len; i-- > 0;) {
        const struct loss *const loss = &m->losses->losses.at[i];
        if (loss->kind == LOSS_COHERENCE && !loss_is_pending(loss))
            loss_records_remove(m->losses, i);
    }
}

/* ---- The header, the counter and the views ---- */

static int repair_header(void *context, const struct problem *problem, vv_error *err) {
    struct repair_state *m = context;
    struct rows_key first;
    struct rows_key last;
    /* Under a new seed, a lookup in the past would say that a name was never there. */
    struct loss loss = {.kind = LOSS_CELLS,
                        .family = FAMILY_ENTRY,
                        .first_row = rows_id_key(&first, 0),
                        .last_row = rows_id_key(&last, PASS_ID_END),
                        .from = ALL_TIME.from,
                        .newest = problem->period.from,
                        .until = VARVE_FOREVER};
    for (size_t i = 0; i < m->report->trees.len; i++) {
        loss.table = fsck_table_id(m->report->trees.at[i].rows.table);
        if (loss_records_add(m->losses, &loss, err) < 0) return vv_error_code(err);
    }
    if (fsck_save_losses(m->rows->db, m->losses, err) < 0 ||
        rows_put_header(&m->report->rows, m->batch, err) < 0 || repair_commit(m, err) < 0)
        return vv_error_code(err);
    m->report->has_seed = true;
    return report_problem(m->report, problem,
                          "it is made anew, and names of the past cannot be looked up", err);
}

struct counting {
    struct repair_state *repair;
    uint64_t highest_id;
};

static int repair_counter(void *context, const struct problem *problem, vv_error *err) {
    const struct counting *c = context;
    struct repair_state *const m = c->repair;
    rows_put_id_limit(m->rows, m->batch, VV_MAX(c->highest_id + 1, (uint64_t)FS_FIRST_ID));
    return repair_commit(m, err) < 0 ? vv_error_code(err)
                                     : report_problem(m->report, problem, "it is put right", err);
}

static int empty_views(void *context, const struct problem *problem, vv_error *err) {
    struct repair_state *m = context;
    if (view_numbers_forget_all(m->rows->db, err) < 0) return vv_error_code(err);
    return report_problem(m->report, problem, "views get new inode numbers", err);
}

static struct pass
with(struct pass p, int (*on_problem)(void *, const struct problem *, vv_error *), void *context) {
    p.on_problem = on_problem;
    p.context = context;
    return p;
}

/* Before any inode is made, the counter must be above every id, those of the past too. */
static int repair_foundations(struct repair_state *m, uint64_t highest_in_branches, vv_error *err) {
    const struct report *const t = m->report;
    const struct pass present = tree_present(t, VARVE_PRESENT, false);
    struct counting counting = {m, highest_in_branches};
    uint64_t old_problems = 0;
    struct pass all_past =
        with(tree_past(t, varve_last_commit(m->rows->db)), count_problem, &old_problems);
    const struct pass past = with(all_past, record_past, m);
    all_past.window.from = moment_from(m->rows, ALL_TIME.from);
    const struct pass scratch = with(tree_present(t, VARVE_PRESENT, true), pass_ignore, NULL);
    const int had_false_losses = drop_false_losses(m, err);
    if (had_false_losses < 0 || inode_scan_all(&past, NULL, &counting.highest_id, err) < 0 ||
        (all_past.window.from < past.window.from &&
         inode_scan_all(&all_past, NULL, &counting.highest_id, err) < 0) ||
        inode_scan_all(&scratch, NULL, &counting.highest_id, err) < 0)
        return vv_error_code(err);
    if (had_false_losses && old_problems == 0) drop_earlier_marks(m);
    const struct pass header = with(present, repair_header, m);
    const struct pass counter = with(present, repair_counter, &counting);
    const struct pass views = with(present, empty_views, m);
    if (tree_check_header(&header, err) < 0 ||
        tree_check_counter(&counter, counting.highest_id, err) < 0)
        return vv_error_code(err);
    return tree_check_views(&views, err);
}

/* ---- The tree ---- */

static int repair_table(struct repair_state *m, bool is_scratch, bool is_first, vv_error *err) {
    const struct pass pass = tree_present(m->report, VARVE_PRESENT, is_scratch);
    for (unsigned round = 0; round < MAX_ROUNDS; round++) {
        const uint64_t commits = m->commits;
        if (repair_names(m, pass, err) < 0) return vv_error_code(err);
        if (m->commits > commits) continue;
        if (repair_inodes(m, pass, is_first, err) < 0) return vv_error_code(err);
        is_first = false;
        if (m->commits == commits) break;
    }
    return 0;
}

static int repair_tables(struct repair_state *m, vv_error *err) {
    if (repair_table(m, false, true, err) < 0) return vv_error_code(err);
    if (!m->rows->scratch) return 0;
    const uint64_t commits = m->commits;
    if (repair_table(m, true, true, err) < 0) return vv_error_code(err);
    /* Moving a file without history to lost+found also changes a directory that has history. */
    return m->commits > commits ? repair_table(m, false, false, err) : 0;
}

/* Lost cells can uncover older ones, which no check would notice. */
static bool has_pending_loss(const struct rows *rows) {
    const struct loss_records *const known = fsck_known_losses(rows->db);
    for (const struct loss *l = known->losses.at; l && l < known->losses.at + known->losses.len;
         l++)
        if (loss_is_pending(l) &&
            (l->kind == LOSS_CELLS ? l->table == fsck_table_id(rows->table) ||
                                         (rows->scratch && l->table == fsck_table_id(rows->scratch))
                                   : l->kind == LOSS_COMMITS || loss_is_untraced(l)))
            return true;
    return false;
}

/* A branch does not see what the repair of its parent commits, so it gets its own. */
static int repair_branch(struct repair_state *m, vv_error *err) {
    const struct pass past =
        with(tree_past(m->report, varve_last_commit(m->rows->db)), record_past, m);
    if (inode_scan_all(&past, NULL, &(uint64_t){0}, err) < 0 || repair_tables(m, err) < 0)
        return vv_wrap(err, "the branch %s", m->report->tree->name);
    return 0;
}

int repair_tree(struct report *t, struct loss_records *losses, vv_error *err) {
    if (!tree_exists(t)) return 0;
    struct repair_state m = {
        .report = t, .rows = &t->rows, .main_rows = &t->trees.at[0].rows, .losses = losses};
    struct tree_survey survey = {0};
    int rc = system_tables_batch_new(t->rows.db, &m.batch, err);
    if (rc == 0 && t->trees.len > 1) rc = tree_survey(t, &survey, err);
    if (rc == 0) rc = repair_foundations(&m, survey.highest_id, err);
    if (rc == 0) rc = repair_tables(&m, err);
    for (size_t i = 1; rc == 0 && survey.is_troubled && report_select(t, i); i++)
        if (survey.is_troubled[i] || has_pending_loss(m.rows)) rc = repair_branch(&m, err);
    report_select(t, 0);
    free(survey.is_troubled);
    if (rc == 0) rc = actor_check(t, varve_last_commit(t->rows.db), true, err);
    varve_batch_free(m.batch);
    return rc < 0 ? vv_wrap(err, "repair the filesystem") : 0;
}
