/* Repairs names of which one half, the entry or the link, is missing. Either half can bring the
 * other back. But a half may also be one whose deletion was lost. The link count tells how many
 * names the inode should have, so that many of the newest are restored, and the rest deleted. */
#include "fs/fsck/inode_scan.h"
#include "fs/fsck/name_pairs.h"
#include "fs/fsck/tree_repair.h"

struct unpaired_cell {
    uint64_t id;
    struct fs_name name;
    bool is_entry;
    int64_t committed;
    const char *message;
};

struct name_repair {
    struct repair_state *repair;
    struct pass pass;
    VEC(struct unpaired_cell) halves;
    struct arena texts;
};

static const char *keep_text(struct name_repair *n, const char *text) {
    const size_t size = strlen(text) + 1;
    char *const kept = arena_alloc(&n->texts, size);
    return kept ? memcpy(kept, text, size) : NULL;
}

static int keep_half(struct name_repair *n, const struct problem *problem,
                     const struct name_cell *half, vv_error *err) {
    const struct unpaired_cell lone = {half->id,
                                       {half->name.dir, keep_text(n, half->name.name)},
                                       problem->kind == FSCK_ENTRY,
                                       problem->cell->committed,
                                       keep_text(n, problem->message)};
    return lone.name.name && lone.message && VEC_PUSH(&n->halves, lone) ? 0 : vv_fail_memory(err);
}

static int retype(struct repair_state *m, const struct problem *problem,
                  const struct name_cell *entry, vv_error *err) {
    struct fs_attr attr;
    const int found = rows_get_attr(m->rows, fs_live(entry->id), &attr, err);
    if (found <= 0) return found;
    rows_put_name(m->rows, m->batch, link_name_of(&entry->name), &attr);
    return repair_commit(m, err) < 0 ? vv_error_code(err)
                                     : report_problem(m->report, problem, "it is put right", err);
}

static int take_problem(void *context, const struct problem *problem, vv_error *err) {
    struct name_repair *n = context;
    struct repair_state *const m = n->repair;
    if (problem->kind == FSCK_UNCHECKED) return vv_fail(err, -EIO, "%s", problem->message);
    if (!problem->cell) return 0;
    if (problem->kind == FSCK_MALFORMED || problem->kind == FSCK_ORPHAN) {
        if (report_problem(m->report, problem,
                           problem->kind == FSCK_ORPHAN ? "it now stays" : "the cell is deleted",
                           err) < 0)
            return vv_error_code(err);
        varve_delete_column(m->batch, pass_table(&n->pass), &problem->cell->column);
        return repair_commit(m, err);
    }
    struct name_cell half;
    if (name_cell_decode(problem->cell, &half, err) < 0) return vv_error_code(err);
    return problem->kind == FSCK_TYPE ? retype(m, problem, &half, err)
                                      : keep_half(n, problem, &half, err);
}

static int compare_halves(const void *left, const void *right) {
    const struct unpaired_cell *a = left;
    const struct unpaired_cell *b = right;
    return a->id != b->id ? VV_ORDER(a->id, b->id) : VV_ORDER(b->committed, a->committed);
}

static uint64_t names_wanted(const struct inode_summary *f) {
    if (f->has_attr) return S_ISDIR(f->attr.mode) ? f->attr.nlink > 0 : f->attr.nlink;
    return inode_summary_type(f) != 0;
}

/* Returns whether a lone link's directory could have its entry, and has no newer one of that name.
 */
static int has_room(const struct name_repair *n, const struct unpaired_cell *link,
                    const struct varve_cell *entry, vv_error *err) {
    if (entry && entry->committed >= link->committed) return 0;
    struct fs_attr dir;
    const int found = rows_get_attr(n->pass.rows, fs_live(link->name.dir), &dir, err);
    if (found <= 0) return found < 0 ? found : pass_has_inode(&n->pass, link->name.dir);
    return S_ISDIR(dir.mode) && fs_holds_history(&dir) == fs_keeps_history(link->id);
}

static int report_half(struct name_repair *n, const struct unpaired_cell *half, bool is_kept,
                       vv_error *err) {
    const struct problem problem = {half->is_entry ? FSCK_ENTRY : FSCK_LINK, half->id,
                                    n->pass.window, NULL, half->message};
    return report_name_problem(n->repair->report, &problem, half->name,
                               is_kept ? "the name is restored" : "the name is removed", err);
}

/* Returns whether it has become a name. */
static int settle_half(struct name_repair *n, const struct unpaired_cell *half,
                       const struct inode_summary *f, bool is_wanted, vv_error *err) {
    struct repair_state *const m = n->repair;
    struct varve_table *const table = pass_table(&n->pass);
    struct rows_key entry_row;
    struct rows_key link_row;
    struct rows_key qualifier;
    const struct varve_column entry_column = rows_entry_column(m->rows, &entry_row, half->name);
    const struct varve_column link_column =
        rows_link_column(&link_row, &qualifier, half->id, half->name);
    struct varve_cell *entry = NULL;
    int keeps = varve_get(table, &entry_column, VARVE_PRESENT, &entry, err);
    /* A newer link may have taken a lone entry's place already. */
    const bool is_there = !half->is_entry || (entry && entry->committed == half->committed);
    if (keeps >= 0) keeps = is_wanted && is_there;
    if (keeps > 0 && !half->is_entry) keeps = has_room(n, half, entry, err);
    varve_cell_free(entry);
    if (keeps < 0) return keeps;
    const struct fs_attr typed = {.id = half->id, .mode = inode_summary_type(f)};
    if (keeps)
        rows_put_name(m->rows, m->batch, half->name, &typed);
    else if (is_there)
        varve_delete_column(m->batch, table, half->is_entry ? &entry_column : &link_column);
    return repair_commit(m, err) < 0 || report_half(n, half, keeps, err) < 0 ? vv_error_code(err)
                                                                             : keeps;
}

static int settle_inode(struct name_repair *n, const struct unpaired_cell *halves, size_t count,
                        vv_error *err) {
    struct inode_summary f;
    if (inode_scan_one(&n->pass, halves[0].id, &f, err) < 0) return vv_error_code(err);
    uint64_t names = f.counts[COUNT_NAMES];
    for (size_t i = 0; i < count && names > 0; i++) names -= !halves[i].is_entry;
    for (size_t i = 0; i < count; i++) {
        const int is_kept = settle_half(n, &halves[i], &f, names < names_wanted(&f), err);
        if (is_kept < 0) return is_kept;
        names += (uint64_t)is_kept;
    }
    return 0;
}

int repair_names(struct repair_state *m, struct pass pass, vv_error *err) {
    struct name_repair n = {.repair = m, .pass = pass};
    n.pass.context = &n;
    n.pass.on_problem = take_problem;
    int rc = inode_scan_all(&n.pass, NULL, &(uint64_t){0}, err);
    VEC_SORT(&n.halves, compare_halves);
    for (size_t first = 0, end = 0; rc == 0 && first < n.halves.len; first = end) {
        while (end < n.halves.len && n.halves.at[end].id == n.halves.at[first].id) end++;
        rc = settle_inode(&n, &n.halves.at[first], end - first, err);
    }
    VEC_FREE(&n.halves);
    arena_free(&n.texts);
    return rc;
}
