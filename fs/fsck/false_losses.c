#include "fs/fsck/false_losses.h"

#include "fs/fsck/inode_scan.h"
#include "fs/fsck/tree_check.h"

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

/* Only a restore commits data without attributes. So it is one if a single version of them lasts
 * through the loss's times, data came after that version, and none of the data is missing. */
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
