#include "region/cell/mutation.h"

enum {
    KIND_MASK = 0x7f,
    AUTO_VERSION_FLAG = 0x80,
};

void mutation_put(struct buf *out, const struct mutation *m) {
    const bool is_auto = m->version == VARVE_AUTO_VERSION;
    buf_put_u8(out, (uint8_t)((unsigned)m->kind | (is_auto ? AUTO_VERSION_FLAG : 0U)));
    buf_put_varint(out, m->table);
    buf_put_varint(out, m->column.family);
    buf_put_sized(out, m->column.row);
    buf_put_sized(out, m->column.qualifier);
    if (!is_auto) buf_put_signed(out, m->version);
    buf_put_sized(out, m->value);
}

struct mutation mutation_get(struct cursor *c) {
    const uint8_t head = cursor_u8(c);
    struct mutation m = {.kind = (enum cell_kind)(head & KIND_MASK)};
    m.table = cursor_bounded(c, UINT32_MAX);
    m.column.family = cursor_bounded(c, VARVE_MAX_FAMILIES - 1);
    m.column.row = cursor_sized(c);
    m.column.qualifier = cursor_sized(c);
    m.version = head & AUTO_VERSION_FLAG ? VARVE_AUTO_VERSION : cursor_signed(c);
    m.value = cursor_sized(c);
    if (m.kind > CELL_BLOB || m.column.row.len == 0 || m.column.row.len > VARVE_MAX_KEY ||
        m.column.qualifier.len > VARVE_MAX_KEY || m.value.len > VARVE_MAX_VALUE)
        c->bad = true;
    return m;
}

struct cell mutation_cell(const struct mutation *m, const struct varve_family *family,
                          int64_t time) {
    const bool is_auto = m->version == VARVE_AUTO_VERSION && m->kind >= CELL_VALUE;
    return (struct cell){
        .row = m->column.row,
        .qualifier = m->column.qualifier,
        .value = m->value,
        .version = is_auto ? time / version_unit_ns(family->version_unit) : m->version,
        .born = time,
        .died = CELL_ALIVE,
        .kind = m->kind,
    };
}
