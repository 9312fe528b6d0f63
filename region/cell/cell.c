#include "region/cell/cell.h"

#include "base/cursor.h"

int cell_compare_within_column(const struct cell *a, const struct cell *b) {
    int order = VV_ORDER(VV_MIN(a->kind, CELL_VALUE), VV_MIN(b->kind, CELL_VALUE));
    if (order == 0) order = VV_ORDER(b->version, a->version);
    return order ? order : VV_ORDER(b->born, a->born);
}

int cell_compare(const struct cell *a, const struct cell *b) {
    const struct position at_a = position_of_cell(a);
    const struct position at_b = position_of_cell(b);
    const int order = position_compare(&at_a, &at_b);
    return order ? order : cell_compare_within_column(a, b);
}

void blob_name_put(struct buf *out, const struct varve_blob *blob) {
    buf_put_u64(out, blob->pack);
    buf_put_varint(out, blob->record);
    buf_put_varint(out, blob->size);
}

int blob_name_get(vv_slice value, struct varve_blob *out, vv_error *err) {
    struct cursor c = cursor_over(value);
    out->pack = cursor_u64(&c);
    out->record = cursor_bounded(&c, UINT32_MAX);
    out->size = cursor_bounded(&c, VARVE_MAX_VALUE);
    return cursor_done(&c) ? 0 : vv_fail(err, -EBADMSG, "malformed name of a blob");
}

uint32_t cell_blob_size(const struct cell *cell) {
    vv_error malformed;
    struct varve_blob blob;
    return cell->kind == CELL_BLOB && blob_name_get(cell->value, &blob, &malformed) == 0 ? blob.size
                                                                                         : 0;
}

int64_t version_unit_ns(enum varve_unit unit) {
    static const int64_t units[] = {
        [VARVE_UNIT_S] = VV_NS_PER_S,
        [VARVE_UNIT_MS] = VV_NS_PER_MS,
        [VARVE_UNIT_US] = VV_NS_PER_US,
        [VARVE_UNIT_NS] = 1,
    };
    return units[unit];
}
