#include "table/holders.h"

#include "table/db.h"

struct tally {
    struct varve *db;
    holder_finder *find;
    void *context;
    const struct mark_bitmap *marks;
    bool has_counted_cells; /* The first pass does that, and each pass marks some packs' blobs. */
    double *cell_bytes;     /* Both by holder. */
    uint64_t *bytes;
};

static int note_put(void *context, const struct stored_put *put, vv_error *err) {
    (void)err;
    const struct tally *const t = context;
    blob_mark *const mark =
        put->cell->is_blob ? mark_bitmap_find(t->marks, &put->cell->blob) : NULL;
    if (!mark && t->has_counted_cells) return 0;
    const blob_mark holder = t->find(t->context, put);
    if (mark) *mark = holders_join(*mark, holder);
    if (!t->has_counted_cells) t->cell_bytes[holder] += put->bytes;
    return 0;
}

static int count_part(void *context, struct mark_bitmap *marks, vv_error *err) {
    struct tally *const t = context;
    t->marks = marks;
    int status = reclaim_visit_puts(t->db->regions, note_put, t, err);
    t->has_counted_cells = true;
    for (size_t i = 0; status == 0 && i < marks->packs.len; i++) {
        status = mark_bitmap_sum_sizes(t->db->packs, &marks->packs.at[i], t->bytes, HELD_BY_SEVERAL,
                                       err);
        if (status == -EBADMSG) status = 0; /* Collected meanwhile. */
    }
    return status;
}

int holders_measure(struct varve *db, holder_finder *find, void *context, uint64_t **out,
                    vv_error *err) {
    struct tally t = {db, find, context, .cell_bytes = calloc(HELD_BY_SEVERAL + 1, sizeof(double)),
                      .bytes = calloc(HELD_BY_SEVERAL + 1, sizeof(uint64_t))};
    int status = t.cell_bytes && t.bytes ? mark_bitmap_build(db->packs, count_part, &t, err)
                                         : vv_fail_memory(err);
    if (status == 0 && !t.has_counted_cells) status = count_part(&t, &(struct mark_bitmap){0}, err);
    for (size_t i = 0; status == 0 && i <= HELD_BY_SEVERAL; i++)
        t.bytes[i] += (uint64_t)t.cell_bytes[i];
    free(t.cell_bytes);
    if (status == 0)
        *out = t.bytes;
    else
        free(t.bytes);
    return status;
}
