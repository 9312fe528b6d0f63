/* Deals with files whose content may have lost cells. */
#include "base/endian.h"
#include "fs/core/chunks.h"
#include "fs/fsck/tree_repair.h"
#include "table/fsck.h"

/* ---- Which files may be affected ---- */

/* A lost cell can uncover the older one that it had replaced, and then every count is still right.
 * So a file near a loss keeps its name only if commit times prove that none of the lost cells was
 * one of its own. */

static bool covers(const struct rows *rows, const struct loss *loss, uint64_t id,
                   enum rows_family family) {
    struct rows_key row;
    return loss->kind == LOSS_CELLS && loss->table == fsck_table_id(rows_table_of(rows, id)) &&
           loss->family == family && loss_has_row(loss, rows_id_key(&row, id));
}

/* Whether the loss is pending, and may have taken cells of the inode's content or attributes. */
static bool loss_may_hit_content(const struct rows *rows, const struct loss *loss, uint64_t id) {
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

/* Every commit of data also writes the attributes. So their versions tell when the data changed,
 * provided that retention has kept them all. */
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

/* ---- Making lost chunks fail ---- */

/* A file that has lost cells in only some of its chunks keeps its name, since the others could be
 * read before the repair. Those chunks are made to fail, as they did, until they are overwritten.
 */

enum {
    MAX_LOST_CHUNKS = 1 << 20, /* Each takes a cell, and a hole may span far more. */
};

struct lost_run {
    uint64_t first; /* Chunks, of which `end` is not one. */
    uint64_t end;
    int64_t newest; /* No lost cell was committed after this. */
};

typedef VEC(struct lost_run) lost_runs;

static uint64_t chunk_of(vv_slice qualifier) {
    return qualifier.len >= sizeof(uint64_t) ? load_u64(qualifier.ptr) : 0;
}

static struct lost_run run_of(const struct lost_block *block, vv_slice row, uint64_t chunks) {
    /* A range tombstone sorts before the columns, and may have covered any. */
    if (!lost_block_starts_within(block, row))
        return (struct lost_run){0, chunks, block->lives.latest_birth};
    const uint64_t last =
        slice_equal(block->last.row, row) ? chunk_of(block->last.qualifier) : chunks;
    return (struct lost_run){VV_MIN(chunk_of(block->after.qualifier), chunks),
                             last < chunks ? last + 1 : chunks, block->lives.latest_birth};
}

/* Returns whether every loss that may have hit the file is known to have spared some of it. */
static int find_runs(const struct repair_state *m, const struct inode_summary *f, lost_runs *out,
                     vv_error *err) {
    const struct loss_records *const known = fsck_known_losses(m->rows->db);
    const uint64_t chunks = chunks_for(VV_MAX(f->attr.size, f->data_end));
    struct rows_key key;
    const vv_slice row = rows_id_key(&key, f->id);
    uint64_t total = 0;
    for (const struct loss *l = known->losses.at; l && l < known->losses.at + known->losses.len;
         l++) {
        if (!loss_may_hit_content(m->rows, l, f->id)) continue;
        if (l->family != FAMILY_DATA || l->blocks.len == 0) return 0;
        struct lost_block block = {0};
        for (struct cursor c = cursor_over(l->blocks); lost_blocks_next(&c, &block);) {
            if (!lost_block_may_have_row(&block, row)) continue;
            const struct lost_run run = run_of(&block, row, chunks);
            total += run.end - run.first;
            if (run.end - run.first >= chunks || total > MAX_LOST_CHUNKS) return 0;
            if (!VEC_PUSH(out, run)) return vv_fail_memory(err);
        }
    }
    return 1;
}

struct blocking {
    struct repair_state *repair;
    const struct inode_summary *file;
    bool has_copy;
};

static int block_chunk(struct blocking *b, uint64_t index, int64_t newest, vv_error *err) {
    struct repair_state *const m = b->repair;
    const struct fs_attr *const attr = &b->file->attr;
    struct chunk_layout layout;
    if (chunks_get_layout(m->rows, attr->id, index, &layout, err) < 0) return vv_error_code(err);
    /* A base cell that is newer than the loss has replaced all that the chunk had. */
    if (layout.base_committed > newest) return 0;
    /* Most of what is left in these chunks is right, so its owner must be able to get at it. */
    if (!b->has_copy && lost_found_copy(m, b->file, err) < 0) return vv_error_code(err);
    b->has_copy = true;
    const struct chunk_writer writer = {m->rows, m->batch, attr->id, attr->size, NULL};
    const size_t len = span_len(span_overlap(chunk_span(index), (struct span){0, attr->size}));
    chunks_rewrite(&writer, &layout, 0, NULL);
    if (len > 0)
        chunks_put_reference(&writer, index, &(struct varve_blob){LOST_PACK, 0, (uint32_t)len});
    return repair_commit(m, err);
}

static int record_loss(struct repair_state *m, uint64_t id, int64_t from, vv_error *err) {
    struct rows_key key;
    const vv_slice row = rows_id_key(&key, id);
    const struct loss loss = {.kind = LOSS_BLOB,
                              .table = fsck_table_id(rows_table_of(m->rows, id)),
                              .family = FAMILY_DATA,
                              .first_row = row,
                              .last_row = row,
                              .from = from,
                              .newest = from,
                              .until = VARVE_FOREVER,
                              .blob.pack = LOST_PACK};
    return loss_records_add(m->losses, &loss, err);
}

static int block_runs(struct repair_state *m, const struct inode_summary *f, const lost_runs *runs,
                      vv_error *err) {
    struct blocking b = {m, f, false};
    const int64_t from = varve_last_commit(m->rows->db) + 1;
    for (size_t i = 0; i < runs->len; i++)
        for (uint64_t index = runs->at[i].first; index < runs->at[i].end; index++)
            if (block_chunk(&b, index, runs->at[i].newest, err) < 0) return vv_error_code(err);
    return b.has_copy ? record_loss(m, f->id, from, err) : 0;
}

int lost_chunks_block(struct repair_state *m, const struct inode_summary *file, vv_error *err) {
    lost_runs runs = {0};
    int rc = file->has_attr && S_ISREG(file->attr.mode) ? find_runs(m, file, &runs, err) : 0;
    if (rc > 0 && block_runs(m, file, &runs, err) < 0) rc = vv_error_code(err);
    VEC_FREE(&runs);
    return rc;
}
