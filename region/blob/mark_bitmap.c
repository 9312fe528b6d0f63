#include "region/blob/mark_bitmap.h"

enum {
    MAX_RECORDS_AT_ONCE = 16 << 20
};

blob_mark *mark_bitmap_find(const struct mark_bitmap *c, const struct varve_blob *blob) {
    _Static_assert(offsetof(struct marked_pack, id) == 0, "packs compare as their ids");
    if (c->packs.len == 0) return NULL;
    const struct marked_pack *const p =
        bsearch(&blob->pack, c->packs.at, c->packs.len, sizeof *p, object_compare_ids);
    return p && blob->record < p->count ? &p->marks[blob->record] : NULL;
}

void mark_bitmap_free(struct mark_bitmap *c) {
    for (size_t i = 0; i < c->packs.len; i++) free(c->packs.at[i].marks);
    VEC_FREE(&c->packs);
}

/* Returns the number of its records. */
static int add_pack(void *context, const struct pack *p, vv_error *err) {
    struct mark_bitmap *c = context;
    const uint32_t count = p->count;
    const struct marked_pack entry = {p->id, count, calloc(count + 1, sizeof(blob_mark))};
    if (entry.marks && VEC_PUSH(&c->packs, entry)) return (int)count;
    free(entry.marks);
    return vv_fail_memory(err);
}

static int fill(struct packs *packs, const object_ids *ids, size_t *next, struct mark_bitmap *c,
                vv_error *err) {
    for (int records = 0; *next < ids->len && records < MAX_RECORDS_AT_ONCE; ++*next) {
        const int count = packs_use(packs, ids->at[*next], add_pack, c, err);
        if (count < 0 && count != -EBADMSG) return count;
        records += VV_MAX(count, 0);
    }
    return 0;
}

int mark_bitmap_build(struct packs *packs, mark_worker *work, void *context, vv_error *err) {
    object_ids ids = {0};
    int status = packs_list(packs, &ids, err);
    for (size_t next = 0; status == 0 && next < ids.len;) {
        struct mark_bitmap c = {0};
        status = fill(packs, &ids, &next, &c, err);
        if (status == 0) status = work(context, &c, err);
        mark_bitmap_free(&c);
    }
    VEC_FREE(&ids);
    return status;
}

struct weighing {
    const struct marked_pack *marked;
    uint64_t *bytes;
    blob_mark highest;
};

static int weigh(void *context, const struct pack *p, vv_error *err) {
    (void)err;
    const struct weighing *w = context;
    for (uint32_t i = 0; i < w->marked->count && i < p->count; i++)
        w->bytes[VV_MIN(w->marked->marks[i], w->highest)] += p->records[i].size;
    return 0;
}

int mark_bitmap_weigh(struct packs *packs, const struct marked_pack *p, uint64_t *bytes,
                      blob_mark highest, vv_error *err) {
    return packs_use(packs, p->id, weigh, &(struct weighing){p, bytes, highest}, err);
}
