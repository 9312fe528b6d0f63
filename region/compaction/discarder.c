#include "region/compaction/discarder.h"

int discarder_finish(struct discarder *d, vv_error *err) {
    if (!d->is_holding) return 0;
    d->is_holding = false;
    return sorted_writer_add(d->out, &d->held, err);
}

static int hold(struct discarder *d, const struct cell *marker, vv_error *err) {
    buf_set(&d->held_key, marker->row);
    buf_put(&d->held_key, marker->qualifier);
    if (buf_check(&d->held_key, err) < 0) return vv_error_code(err);
    d->held = *marker;
    d->held.row = slice_of(d->held_key.ptr, marker->row.len);
    d->held.qualifier = slice_from(buf_slice(&d->held_key), marker->row.len);
    cell_make_marker(&d->held); /* So that it borrows nothing from the source. */
    d->is_holding = true;
    return 0;
}

static bool takes(const struct discarder *d, vv_slice row, int64_t from, int64_t until) {
    return discards_take(d->discards, d->readable, row, (struct interval){from, until});
}

/* Whether one marker can stand for both. The column may have been empty between them, if that was
 * at lost times too. */
static bool can_take_in_held(const struct discarder *d, const struct cell *older) {
    return d->is_holding && slice_equal(older->row, d->held.row) &&
           slice_equal(older->qualifier, d->held.qualifier) && older->died <= d->held.born &&
           (older->died == d->held.born || takes(d, older->row, older->died, d->held.born));
}

int discarder_add(struct discarder *d, struct cell cell, vv_error *err) {
    /* Only up to this time are all deaths exact and all tombstones gone. Later, dropping a cell
     * could bring an older one back, and another cell could end a marker sooner than it says,
     * which a repair takes for proof that the cell's file has been replaced. */
    const bool is_exact = cell.died <= d->exact_through;
    const bool is_taken =
        is_exact && cell_is_put(&cell) && takes(d, cell.row, cell.born, cell.died);
    if (is_taken && d->discards->drops_cells) return 0;
    if (is_taken) cell_make_marker(&cell);

    /* A tombstone between two markers would end the one that stood for both. */
    const bool can_coalesce = is_exact && cell_is_marker(&cell) && !d->discards->keeps_tombstones;
    if (can_coalesce && can_take_in_held(d, &cell))
        cell.died = d->held.died;
    else if (discarder_finish(d, err) < 0)
        return vv_error_code(err);
    return can_coalesce ? hold(d, &cell, err) : sorted_writer_add(d->out, &cell, err);
}

void discarder_free(struct discarder *d) {
    buf_free(&d->held_key);
}
