#include "region/repair/inherited_losses.h"

/* 0 unless the loss is in one of the clone's ancestors. */
static int64_t time_of_reading(const struct varve_table *clone, const struct loss *loss) {
    for (const struct varve_table *ancestor = clone->parent; ancestor; ancestor = ancestor->parent)
        if (ancestor->id == loss->table) return table_reads_ancestor_at(clone, ancestor);
    return 0;
}

/* Lists the blocks that may have had a cell which was alive at the time, and so is for good. */
static void select_blocks(vv_slice blocks, int64_t time, struct buf *out) {
    struct lost_block block = {0};
    const uint8_t *last_filter = NULL;
    for (struct cursor c = cursor_over(blocks); lost_blocks_next(&c, &block);) {
        if (block.lives.earliest_birth > time || block.lives.latest_death <= time) continue;
        struct lost_block inherited = block;
        inherited.lives.latest_birth = VV_MIN(block.lives.latest_birth, time);
        inherited.lives.latest_death = CELL_ALIVE;
        lost_blocks_put(out, &inherited, out->len > 0 && block.filter.bits.ptr == last_filter);
        last_filter = block.filter.bits.ptr;
    }
}

static int report_for(const struct varve_table *clone, const struct finding *finding,
                      const struct reporter *to, vv_error *err) {
    struct loss loss = *finding->loss;
    const int64_t time = time_of_reading(clone, &loss);
    if (time == 0 || time < loss.from || time >= loss.until) return 0;
    struct buf blocks = {0};
    select_blocks(loss.blocks, time, &blocks);
    int status = buf_check(&blocks, err);
    if (status == 0 && (blocks.len > 0 || loss.blocks.len == 0)) {
        loss.table = clone->id;
        loss.newest = VV_MIN(loss.newest, time);
        loss.until = clone->schema_version->is_drop ? clone->schema_version->since : VARVE_FOREVER;
        loss.blocks = buf_slice(&blocks);
        status = report(to, finding->file, finding->message, &loss, err);
    }
    buf_free(&blocks);
    return status;
}

int inherited_losses_report(const table_list *tables, const struct finding *finding,
                            const struct reporter *of_living, const struct reporter *of_dropped,
                            vv_error *err) {
    const struct loss *const loss = finding->loss;
    if (!loss || (loss->kind != LOSS_CELLS && loss->kind != LOSS_BLOB)) return 0;
    int status = 0;
    for (size_t i = 0; status == 0 && i < tables->len; i++) {
        const struct varve_table *const t = tables->at[i];
        if (!t->schema_version->is_drop)
            status = report_for(t, finding, of_living, err);
        else if (of_dropped && !t->is_released && loss->kind == LOSS_CELLS)
            status = report_for(t, finding, of_dropped, err);
    }
    return status;
}
