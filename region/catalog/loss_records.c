#include "region/catalog/loss_records.h"

#include "base/cursor.h"
#include "base/env/object.h"
#include "region/cell/cell_reader.h"

enum {
    STORED_WITH_BLOCKS = LOSS_COHERENCE + 1, /* As the kind of a LOSS_CELLS that has them. */
};

bool loss_has_row(const struct loss *loss, vv_slice row) {
    if (slice_compare(row, loss->first_row) < 0 || slice_compare(loss->last_row, row) < 0)
        return false;
    struct lost_block block = {0};
    for (struct cursor c = cursor_over(loss->blocks); lost_blocks_next(&c, &block);)
        if (lost_block_may_have_row(&block, row)) return true;
    return loss->blocks.len == 0;
}

void loss_records_free(struct loss_records *records) {
    VEC_FREE(&records->losses);
    arena_free(&records->rows);
}

int loss_records_add(struct loss_records *records, const struct loss *loss, vv_error *err) {
    struct loss copy = *loss;
    uint8_t *space = arena_alloc(&records->rows,
                                 1 + loss->first_row.len + loss->last_row.len + loss->blocks.len);
    if (!space) return vv_fail_memory(err);
    copy.first_row = slice_copy_to(&space, loss->first_row);
    copy.last_row = slice_copy_to(&space, loss->last_row);
    copy.blocks = slice_copy_to(&space, loss->blocks);
    return VEC_PUSH(&records->losses, copy) ? 0 : vv_fail_memory(err);
}

void loss_records_remove(struct loss_records *records, size_t index) {
    struct loss *const loss = &records->losses.at[index];
    memmove(loss, loss + 1, (--records->losses.len - index) * sizeof *loss);
}

/* Blobs come last, so that reads need not pass them: there may be many. */
static int compare_losses(const void *left, const void *right) {
    const struct loss *a = left;
    const struct loss *b = right;
    int order = VV_ORDER(a->kind == LOSS_BLOB, b->kind == LOSS_BLOB);
    if (order == 0) order = VV_ORDER(a->blob.pack, b->blob.pack);
    return order ? order : VV_ORDER(a->blob.record, b->blob.record);
}

static vv_slice get_blocks(struct cursor *c) {
    const vv_slice blocks = cursor_sized(c);
    struct cursor list = cursor_over(blocks);
    for (struct lost_block block = {0}; lost_blocks_next(&list, &block);) continue;
    c->bad |= list.bad;
    return blocks;
}

static struct loss get_loss(struct cursor *c) {
    const uint32_t kind = cursor_bounded(c, STORED_WITH_BLOCKS);
    struct loss loss = {.kind = kind == STORED_WITH_BLOCKS ? LOSS_CELLS : (enum loss_kind)kind};
    loss.table = cursor_bounded(c, UINT32_MAX);
    loss.family = cursor_bounded(c, VARVE_MAX_FAMILIES - 1);
    loss.first_row = cursor_sized(c);
    loss.last_row = cursor_sized(c);
    loss.from = cursor_signed(c);
    loss.newest = cursor_signed(c);
    loss.until = cursor_signed(c);
    loss.blob.pack = cursor_u64(c);
    loss.blob.record = cursor_bounded(c, UINT32_MAX);
    if (kind == STORED_WITH_BLOCKS) loss.blocks = get_blocks(c);
    return loss;
}

int loss_records_load(struct env *env, struct loss_records *records, vv_error *err) {
    struct buf content = {0};
    int status = object_load(env, OBJECT_LOSS_RECORDS, 0, &content, err);
    for (struct cursor c = cursor_over(buf_slice(&content)); status == 0 && cursor_more(&c);) {
        const struct loss loss = get_loss(&c);
        status = c.bad ? vv_fail(err, -EBADMSG, "malformed losses")
                       : loss_records_add(records, &loss, err);
    }
    buf_free(&content);
    if (status == -EMEDIUMTYPE) status = err->code = -EBADMSG;
    return status == -ENOENT ? 0 : status;
}

int loss_records_save(struct env *env, struct loss_records *records, vv_error *err) {
    if (records->losses.len == 0)
        return object_try_remove(env, OBJECT_LOSS_RECORDS, 0, err) < 0
                   ? vv_error_code(err)
                   : env->ops->sync_names(env, err);
    VEC_SORT(&records->losses, compare_losses);
    struct buf content = {0};
    for (size_t i = 0; i < records->losses.len; i++) {
        const struct loss *loss = &records->losses.at[i];
        buf_put_varint(&content, loss->blocks.len ? STORED_WITH_BLOCKS : loss->kind);
        buf_put_varint(&content, loss->table);
        buf_put_varint(&content, loss->family);
        buf_put_sized(&content, loss->first_row);
        buf_put_sized(&content, loss->last_row);
        buf_put_signed(&content, loss->from);
        buf_put_signed(&content, loss->newest);
        buf_put_signed(&content, loss->until);
        buf_put_u64(&content, loss->blob.pack);
        buf_put_varint(&content, loss->blob.record);
        if (loss->blocks.len) buf_put_sized(&content, loss->blocks);
    }
    const int status = object_save(env, OBJECT_LOSS_RECORDS, 0, &content, err);
    buf_free(&content);
    return status;
}

bool loss_records_have_blocks(const struct loss_records *records) {
    for (size_t i = 0; i < records->losses.len; i++)
        if (records->losses.at[i].blocks.len > 0) return true;
    return false;
}

bool loss_records_are_pending(const struct loss_records *records) {
    for (size_t i = 0; i < records->losses.len; i++)
        if (loss_is_pending(&records->losses.at[i])) return true;
    return false;
}

void loss_records_end_pending(struct loss_records *records, int64_t until) {
    for (size_t i = records->losses.len; i-- > 0;) {
        if (loss_is_untraced(&records->losses.at[i]))
            loss_records_remove(records, i);
        else if (loss_is_pending(&records->losses.at[i]))
            records->losses.at[i].until = until;
    }
}

bool loss_records_cover(const struct loss_records *records, uint32_t table, int64_t time) {
    for (size_t i = 0; i < records->losses.len; i++) {
        const struct loss *const loss = &records->losses.at[i];
        if ((loss->kind == LOSS_COMMITS || (loss->kind == LOSS_CELLS && loss->table == table)) &&
            loss->from <= time && time < loss->until)
            return true;
    }
    return false;
}

void loss_records_forget_blobs(struct loss_records *records) {
    while (records->losses.len > 0 &&
           records->losses.at[records->losses.len - 1].blob.pack != LOST_PACK)
        records->losses.len--;
}

bool loss_records_have_blob(const struct loss_records *records, const struct varve_blob *blob) {
    if (blob->pack == LOST_PACK) return true;
    const struct loss wanted = {.kind = LOSS_BLOB, .blob = *blob};
    return records->losses.len > 0 && bsearch(&wanted, records->losses.at, records->losses.len,
                                              sizeof wanted, compare_losses) != NULL;
}

int loss_records_check(const struct loss_records *records, uint32_t table, uint32_t family,
                       const struct reader_plan *plan, lost_block_list *to_guard, vv_error *err) {
    const struct iter_scope *const scope = &plan->scope;
    for (size_t i = 0; i < records->losses.len && records->losses.at[i].kind != LOSS_BLOB; i++) {
        const struct loss *loss = &records->losses.at[i];
        if (scope->as_of < loss->from || scope->as_of >= loss->until) continue;
        /* Nothing tells which rows they had, so any might read otherwise than it did. */
        if (loss->kind == LOSS_COMMITS)
            return vv_fail(err, -EBADMSG, "commits before that time were lost to damage");
        if (loss->kind != LOSS_CELLS || loss->table != table || loss->family != family ||
            slice_compare(plan->from_row, loss->last_row) > 0 ||
            !slice_before_end(loss->first_row, scope->end_row))
            continue;
        if (loss->blocks.len == 0) return fail_lost_cells(err);
        if (!lost_blocks_select(loss->blocks, plan, to_guard)) return vv_fail_memory(err);
    }
    return 0;
}
