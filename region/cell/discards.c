#include "region/cell/discards.h"

#include "base/bisect.h"

/* DISCARDED_BLOB, as blob_name_put writes it. */
static const uint8_t marker_name[] = {0, 0, 0, 0, 0, 0, 0, 0, 2, 0};

bool cell_is_marker(const struct cell *cell) {
    return cell->kind == CELL_BLOB &&
           slice_equal(cell->value, slice_of(marker_name, sizeof marker_name));
}

void cell_make_marker(struct cell *put) {
    put->kind = CELL_BLOB;
    put->value = slice_of(marker_name, sizeof marker_name);
}

bool discards_add(struct discards *d, const struct discarded_rows *rows) {
    VV_ASSERT(!discards_seek(d, rows->first) && rows->lost.len > 0);
    const size_t lost_bytes = rows->lost.len * sizeof *rows->lost.at;
    uint8_t *space = arena_alloc(&d->space, lost_bytes + rows->first.len + rows->end.len);
    if (!space) return false;
    struct discarded_rows copy = {
        .lost = {memcpy(space, rows->lost.at, lost_bytes), rows->lost.len}};
    space += lost_bytes;
    copy.first = slice_copy_to(&space, rows->first);
    copy.end = slice_copy_to(&space, rows->end);
    return VEC_PUSH(&d->rows, copy);
}

void discards_clear(struct discards *d) {
    VEC_FREE(&d->rows);
    arena_free(&d->space);
}

void discards_free(struct discards *d) {
    discards_clear(d);
    VEC_FREE(&d->spared);
}

const struct discarded_rows *discards_seek(const struct discards *d, vv_slice row) {
    size_t i;
    BISECT(i, d->rows.len, slice_compare(d->rows.at[i].end, row) <= 0);
    return i < d->rows.len ? &d->rows.at[i] : NULL;
}

static const struct interval *interval_around(struct intervals list, int64_t time) {
    size_t i;
    BISECT(i, list.len, list.at[i].until <= time);
    return i < list.len && list.at[i].from <= time ? &list.at[i] : NULL;
}

bool intervals_cover(struct intervals lost, const struct readable *readable, struct interval life) {
    if (life.until == CELL_ALIVE) return false;
    for (int64_t time = readable_after(readable, life.from); time < life.until;) {
        const struct interval *const around = interval_around(lost, time);
        if (!around) return false;
        time = readable_after(readable, around->until);
    }
    return true;
}

bool discards_spare(const struct discards *d, struct interval life) {
    return life.until > d->locked_from || time_list_overlaps(&d->spared, life.from, life.until);
}

bool discards_take(const struct discards *d, const struct readable *readable, vv_slice row,
                   struct interval life) {
    const struct discarded_rows *const rows = discards_seek(d, row);
    return rows && slice_compare(rows->first, row) <= 0 && !discards_spare(d, life) &&
           intervals_cover(rows->lost, readable, life);
}
