/* A lost cell can uncover the one that it replaced, and then every count is still right. So a file
 * near a loss keeps its name only if commit times prove that no such cell was its own. */
#include "fs/fsck/repair_state.h"
#include "table/fsck.h"

static bool covers(const struct rows *rows, const struct loss *loss, uint64_t id,
                   enum rows_family family) {
    struct rows_key row;
    return loss->kind == LOSS_CELLS && loss->table == fsck_table_id(rows_table_of(rows, id)) &&
           loss->family == family && loss_has_row(loss, rows_id_key(&row, id));
}

bool loss_may_hit_content(const struct rows *rows, const struct loss *loss, uint64_t id) {
    return loss_is_pending(loss) &&
           (loss_is_untraced(loss) || loss->kind == LOSS_COMMITS ||
            covers(rows, loss, id, FAMILY_META) || covers(rows, loss, id, FAMILY_DATA));
}

bool content_may_be_lost(const struct rows *rows, uint64_t id) {
    const struct loss_records *const known = fsck_known_losses(rows->db);
    for (size_t i = 0; i < known->losses.len && known->losses.at[i].kind != LOSS_BLOB; i++)
        if (loss_may_hit_content(rows, &known->losses.at[i], id)) return true;
    return false;
}

static bool has_lost_attrs(const struct rows *rows, uint64_t id) {
    const struct loss_records *const known = fsck_known_losses(rows->db);
    for (size_t i = 0; i < known->losses.len; i++)
        if (covers(rows, &known->losses.at[i], id, FAMILY_META)) return true;
    return false;
}

static int is_within(void *loss, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    (void)period, (void)err;
    const struct loss *l = loss;
    return cell->committed >= l->from && cell->committed <= l->newest;
}

/* Each commit of data has one of the attributes, whose versions tell as far as they are all kept.
 */
static int may_have_changed(const struct rows *rows, const struct inode_summary *f,
                            struct loss loss, vv_error *err) {
    if (has_lost_attrs(rows, f->id)) return 1;
    if (f->attr_committed < loss.from) return 0;
    const bool keeps_all = moment_from(rows, loss.from) == loss.from &&
                           moment_from(rows, loss.from + 1) == loss.from + 1;
    if (!keeps_all || !fs_keeps_history(f->id)) return 1;
    const struct fs_ref file = {f->id, varve_last_commit(rows->db)};
    return history_scan_meta(rows, file, ROWS_ATTR, (struct period){loss.from, VARVE_FOREVER},
                             is_within, &loss, err);
}

static int may_be_stale_after(const struct rows *rows, const struct inode_summary *f,
                              const struct loss *loss, vv_error *err) {
    /* Without a later change it is as it was before the lost commits, which is a version. */
    if (loss->kind == LOSS_COMMITS)
        return f->oldest_data < loss->from && f->attr_committed > loss->newest;
    if (covers(rows, loss, f->id, FAMILY_META)) return f->newest_data > f->attr_committed;
    if (!covers(rows, loss, f->id, FAMILY_DATA) || f->oldest_data > loss->newest) return 0;
    return may_have_changed(rows, f, *loss, err);
}

int content_may_be_stale(const struct repair_state *m, const struct inode_summary *file,
                         vv_error *err) {
    if (!file->has_attr || file->oldest_data == 0) return 0;
    const struct loss_records *const known = fsck_known_losses(m->rows->db);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < known->losses.len && known->losses.at[i].kind != LOSS_BLOB;
         i++)
        if (loss_is_pending(&known->losses.at[i]))
            rc = may_be_stale_after(m->rows, file, &known->losses.at[i], err);
    return rc;
}
