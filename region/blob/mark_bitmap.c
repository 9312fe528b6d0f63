#include "region/blob/mark_bitmap.h"

enum {
    MAX_RECORDS_AT_ONCE = 16 << 20
};

blob_mark *mark_bitmap_find(const struct mark_bitmap *bitmap, const struct varve_blob *blob) {
    _Static_assert(offsetof(struct marked_pack, id) == 0, "packs compare as their ids");
    if (bitmap->packs.len == 0) return NULL;
    const struct marked_pack *const p =
        bsearch(&blob->pack, bitmap->packs.at, bitmap->packs.len, sizeof *p, object_compare_ids);
    return p && blob->record < p->count ? &p->marks[blob->record] : NULL;
}

void mark_bitmap_free(struct mark_bitmap *bitmap) {
    for (size_t i = 0; i < bitmap->packs.len; i++) free(bitmap->packs.at[i].marks);
    VEC_FREE(&bitmap->packs);
}

/* Returns the number of its records. */
static int add_pack(void *context, const struct pack *p, vv_error *err) {
    struct mark_bitmap *bitmap = context;
    const uint32_t count = p->count;
    const struct marked_pack entry = {p->id, count, calloc(count + 1, sizeof(blob_mark))};
    if (entry.marks && VEC_PUSH(&bitmap->packs, entry)) return (int)count;
    free(entry.marks);
    return vv_fail_memory(err);
}

static int fill(struct packs *packs, const object_ids *ids, size_t *next,
                struct mark_bitmap *bitmap, vv_error *err) {
    for (int records = 0; *next < ids->len && records < MAX_RECORDS_AT_ONCE; ++*next) {
        const int count = packs_use(packs, ids->at[*next], add_pack, bitmap, err);
        if (count < 0 && count != -EBADMSG) return count;
        records += VV_MAX(count, 0);
    }
    return 0;
}

int mark_bitmap_build(struct packs *packs, mark_worker *work, void *context, vv_error *err) {
    object_ids ids = {0};
    int status = packs_list(packs, &ids, err);
    for (size_t next = 0; status == 0 && next < ids.len;) {
        struct mark_bitmap bitmap = {0};
        status = fill(packs, &ids, &next, &bitmap, err);
        if (status == 0) status = work(context, &bitmap, err);
        mark_bitmap_free(&bitmap);
    }
    VEC_FREE(&ids);
    return status;
}

struct size_sum {
    const struct marked_pack *marked;
    uint64_t *bytes;
    blob_mark highest;
};

static int add_sizes(void *context, const struct pack *p, vv_error *err) {
    (void)err;
    const struct size_sum *w = context;
    for (uint32_t i = 0; i < w->marked->count && i < p->count; i++)
        w->bytes[VV_MIN(w->marked->marks[i], w->highest)] += p->records[i].size;
    return 0;
}

int mark_bitmap_sum_sizes(struct packs *packs, const struct marked_pack *p, uint64_t *bytes,
                          blob_mark highest, vv_error *err) {
    return packs_use(packs, p->id, add_sizes, &(struct size_sum){p, bytes, highest}, err);
}
