#include "region/repair/boundaries.h"

#include "region/catalog_table.h"

int boundaries_note(struct boundaries *b, const struct cell *cell, vv_error *err) {
    struct boundary noted = {.since = cell->born, .is_gone = cell->kind != CELL_VALUE};
    if (cell->died != CELL_ALIVE || !catalog_is_region(cell, &noted.table)) return 0;
    for (size_t i = 0; i < b->list.len; i++) {
        struct boundary *const known = &b->list.at[i];
        if (known->table != noted.table || !slice_equal(known->row, cell->qualifier)) continue;
        noted.row = known->row;
        if (known->since < noted.since) *known = noted;
        return 0;
    }
    uint8_t *space = arena_alloc(&b->rows, 1 + cell->qualifier.len);
    if (space) noted.row = slice_copy_to(&space, cell->qualifier);
    return space && VEC_PUSH(&b->list, noted) ? 0 : vv_fail_memory(err);
}

void boundaries_free(struct boundaries *b) {
    VEC_FREE(&b->list);
    arena_free(&b->rows);
}

bool boundaries_find(const struct boundaries *b, uint32_t table, vv_slice row, vv_slice *end_row) {
    bool starts_there = false;
    for (size_t i = 0; i < b->list.len; i++) {
        const struct boundary *const known = &b->list.at[i];
        if (known->table != table || known->is_gone) continue;
        const int order = slice_compare(known->row, row);
        starts_there |= order == 0;
        if (order > 0 && slice_before_end(known->row, *end_row)) *end_row = known->row;
    }
    return starts_there;
}
