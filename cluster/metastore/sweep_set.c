#include "cluster/metastore/sweep_set.h"

#include <limits.h>

#include "base/cursor.h"
#include "cluster/metastore/catalog_lock.h"
#include "region/blob/blob_pins.h"

#define SWEEP_SET "condemned"

static int get_pack(struct cursor *c, struct mark_bitmap *out, vv_error *err) {
    struct marked_pack p = {.id = cursor_u64(c)};
    p.count = cursor_bounded(c, PACK_MAX_RECORDS);
    const vv_slice needed = cursor_take(c, (p.count + CHAR_BIT - 1) / CHAR_BIT);
    if (c->bad) return vv_fail(err, -EBADMSG, "the metastore's sweep set is malformed");
    p.marks = calloc(p.count + 1, sizeof *p.marks);
    if (!p.marks || !VEC_PUSH(&out->packs, p)) {
        free(p.marks);
        return vv_fail_memory(err);
    }
    for (uint32_t i = 0; needed.ptr && i < p.count; i++)
        p.marks[i] = needed.ptr[i / CHAR_BIT] >> i % CHAR_BIT & 1 ? MARK_NEEDED : MARK_GARBAGE;
    return 0;
}

int sweep_set_load(struct pool *pool, struct mark_bitmap *out, bool *is_done, vv_error *err) {
    struct buf value = {0};
    const int found = metastore_get(pool, SWEEP_SET, &value, err);
    struct cursor c = cursor_over(buf_slice(&value));
    const bool says_done = found == 0 || cursor_u8(&c);
    int status = VV_MIN(found, 0);
    while (status == 0 && cursor_more(&c)) status = get_pack(&c, out, err);
    buf_free(&value);
    if (status < 0) mark_bitmap_free(out);
    if (is_done) *is_done = says_done;
    return status;
}

int sweep_set_store(struct writer_id *writer, const struct mark_bitmap *c, bool is_done,
                    vv_error *err) {
    struct buf value = {0};
    buf_put_u8(&value, is_done);
    for (const struct marked_pack *p = c->packs.at; p && p < c->packs.at + c->packs.len; p++) {
        buf_put_u64(&value, p->id);
        buf_put_varint(&value, p->count);
        for (uint32_t first = 0; first < p->count; first += CHAR_BIT) {
            unsigned needed = 0;
            for (uint32_t i = first; i < VV_MIN(first + CHAR_BIT, p->count); i++)
                needed |= (unsigned)(p->marks[i] == MARK_NEEDED) << (i - first);
            buf_put_u8(&value, (uint8_t)needed);
        }
    }
    int status = buf_check(&value, err);
    if (status == 0) {
        const struct metastore_change change =
            is_done ? metastore_begin(writer) : catalog_lock_begin(writer);
        metastore_put(change, SWEEP_SET, buf_slice(&value));
        status = metastore_commit(change, err);
    }
    buf_free(&value);
    return status;
}
