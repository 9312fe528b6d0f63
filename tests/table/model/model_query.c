/* What a query selects from the model's rows. */
#include "base/error.h"
#include "tests/table/model/model.h"

static bool is_at(vv_slice whole, size_t offset, vv_slice part) {
    if (offset + part.len > whole.len) return false;
    return part.len == 0 || memcmp(whole.ptr + offset, part.ptr, part.len) == 0;
}

static bool contains(vv_slice whole, vv_slice part) {
    for (size_t offset = 0; offset <= whole.len; offset++)
        if (is_at(whole, offset, part)) return true;
    return false;
}

bool model_passes(const struct varve_filter *filter, vv_slice value) {
    const int order = slice_compare(value, filter->operand);
    switch (filter->test) {
    case VARVE_EQUAL:
        return order == 0;
    case VARVE_NOT_EQUAL:
        return order != 0;
    case VARVE_LESS:
        return order < 0;
    case VARVE_AT_MOST:
        return order <= 0;
    case VARVE_GREATER:
        return order > 0;
    case VARVE_AT_LEAST:
        return order >= 0;
    case VARVE_STARTS_WITH:
        return is_at(value, 0, filter->operand);
    case VARVE_CONTAINS:
        return contains(value, filter->operand);
    case VARVE_ANY:
        break;
    }
    return true;
}

static bool has_row(const struct model *model, const struct model_query *q, uint32_t row) {
    return keys_in_range(row, q->from_row, q->one_row ? q->from_row + 1 : q->to_row) &&
           is_at(keys_bytes(&model->rows, row), 0, q->prefix);
}

static bool has_column(const struct model_query *q, const struct model_cell *cell) {
    bool is_selected = (!q->families && q->column_count == 0) || q->families >> cell->family & 1;
    for (size_t i = 0; i < q->column_count; i++)
        is_selected |=
            q->columns[i].family == cell->family && q->columns[i].qualifier == cell->qualifier;
    return is_selected && keys_in_range(cell->qualifier, q->from_qualifier, q->to_qualifier);
}

static bool has_version(const struct model_query *q, int64_t version) {
    return !q->has_version_range || (version >= q->min_version && version <= q->max_version);
}

static void select_cells(const struct model_query *q, const struct model_cells *row,
                         struct model_cells *out) {
    const uint32_t most = q->kind == VARVE_SCAN_HISTORY ? UINT32_MAX : VV_MAX(q->versions, 1);
    uint32_t seen[MODEL_FAMILIES][MODEL_QUALIFIERS] = {0};
    for (size_t i = 0; i < row->list.len; i++) {
        const struct model_cell *const cell = &row->list.at[i];
        if (has_column(q, cell) && has_version(q, cell->version) &&
            seen[cell->family][cell->qualifier]++ < most &&
            model_passes(&q->filter, model_bytes(cell->value)))
            VV_ASSERT(VEC_PUSH(&out->list, *cell));
    }
}

void model_read(const struct model *model, const struct model_query *query, int64_t now,
                struct model_cells *out) {
    const bool is_present = query->as_of == VARVE_PRESENT || model->tables[query->table].no_history;
    struct model_cells cells = {0};
    uint64_t rows_left = query->limit ? query->limit : MODEL_ROWS;
    for (uint32_t i = 0; i < MODEL_ROWS && rows_left > 0; i++) {
        const uint32_t row = query->reverse ? MODEL_ROWS - 1 - i : i;
        if (!has_row(model, query, row)) continue;
        cells.list.len = 0;
        if (query->kind == VARVE_SCAN_HISTORY)
            model_row_history(model, query->table, row, &cells);
        else
            model_row_at(model, query->table, row, is_present ? now : query->as_of, &cells);
        const size_t before = out->list.len;
        select_cells(query, &cells, out);
        rows_left -= out->list.len > before;
    }
    VEC_FREE(&cells.list);
}

struct model_query model_query_for(uint32_t table, const struct model_cell *column, int64_t as_of) {
    return (struct model_query){.table = table,
                                .from_row = column->row,
                                .one_row = true,
                                .columns = {{column->family, column->qualifier}},
                                .column_count = 1,
                                .as_of = as_of};
}

bool model_get(const struct model *model, uint32_t table, const struct model_cell *column,
               int64_t now, struct model_cell *out) {
    const struct model_query query = model_query_for(table, column, VARVE_PRESENT);
    struct model_cells cells = {0};
    model_read(model, &query, now, &cells);
    const bool is_found = cells.list.len > 0;
    if (is_found) *out = cells.list.at[0];
    VEC_FREE(&cells.list);
    return is_found;
}
