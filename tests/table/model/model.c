#include "tests/table/model/model.h"

#include <xxhash.h>

#include "tests/support/test.h"

void model_free(struct model *model) {
    for (size_t table = 0; table < MODEL_TABLES; table++) {
        for (size_t row = 0; row < MODEL_ROWS; row++) VEC_FREE(&model->tables[table].ops[row]);
        VEC_FREE(&model->tables[table].eras);
    }
    for (size_t i = 0; i < model->kept.len; i++) free(model->kept.at[i]);
    VEC_FREE(&model->kept);
}

struct model_value model_keep(struct model *model, vv_slice bytes, bool is_blob) {
    uint8_t *space = test_alloc(bytes.len);
    VV_ASSERT(VEC_PUSH(&model->kept, space));
    return (struct model_value){XXH3_64bits(bytes.ptr, bytes.len), (uint32_t)bytes.len, is_blob,
                                slice_copy_to(&space, bytes).ptr};
}

vv_slice model_bytes(struct model_value value) {
    return slice_of(value.bytes, value.size);
}

const struct model_era *model_era_at(const struct model *model, uint32_t table, int64_t time) {
    return time < model->tables[table].cloned ? NULL : model_era_shown_at(model, table, time);
}

const struct model_era *model_era_shown_at(const struct model *model, uint32_t table,
                                           int64_t time) {
    const struct model_table *const t = &model->tables[table];
    const struct model_era *era = NULL;
    for (size_t i = 0; i < t->eras.len && t->eras.at[i].since <= time; i++) era = &t->eras.at[i];
    return era && era->began_with != MODEL_DROP ? era : NULL;
}

const struct model_era *model_last_era(const struct model *model, uint32_t table) {
    const struct model_table *const t = &model->tables[table];
    VV_ASSERT(t->eras.len > 0);
    return &t->eras.at[t->eras.len - 1];
}

bool model_ever_had_ttl(const struct model *model, uint32_t table, uint32_t family) {
    const struct model_table *const t = &model->tables[table];
    for (size_t i = 0; i < t->eras.len; i++)
        if (t->eras.at[i].families[family].ttl_ns > 0) return true;
    return false;
}

int64_t model_auto_version(const struct model *model, uint32_t table, uint32_t family,
                           int64_t time) {
    static const int64_t unit_ns[] = {
        [VARVE_UNIT_S] = VV_NS_PER_S,
        [VARVE_UNIT_MS] = VV_NS_PER_MS,
        [VARVE_UNIT_US] = VV_NS_PER_US,
        [VARVE_UNIT_NS] = 1,
    };
    return time / unit_ns[model_last_era(model, table)->families[family].version_unit];
}

void model_apply(struct model *model, struct model_op op, int64_t time) {
    op.cell.committed = time;
    if (op.verb == MODEL_PUT && op.cell.version == VARVE_AUTO_VERSION)
        op.cell.version = model_auto_version(model, op.table, op.cell.family, time);
    VV_ASSERT(VEC_PUSH(&model->tables[op.table].ops[op.cell.row], op));
}

void model_begin_era(struct model *model, uint32_t table, struct model_era era) {
    VV_ASSERT(VEC_PUSH(&model->tables[table].eras, era));
}

void model_clone(struct model *model, uint32_t table, uint32_t parent, int64_t forked,
                 int64_t cloned) {
    const struct model_table *const from = &model->tables[parent];
    struct model_table *const to = &model->tables[table];
    to->parent = parent;
    to->forked = forked;
    to->cloned = cloned;
    for (size_t i = 0; i < from->eras.len && from->eras.at[i].since <= forked; i++)
        VV_ASSERT(VEC_PUSH(&to->eras, from->eras.at[i]));
    for (uint32_t row = 0; row < MODEL_ROWS; row++)
        for (size_t i = 0; i < from->ops[row].len && from->ops[row].at[i].cell.committed <= forked;
             i++)
            VV_ASSERT(VEC_PUSH(&to->ops[row], from->ops[row].at[i]));
}

uint32_t model_root(const struct model *model, uint32_t table) {
    while (model->tables[table].cloned) table = model->tables[table].parent;
    return table;
}

bool model_row_changed(const struct model *model, uint32_t table, uint32_t row, int64_t since,
                       int64_t until) {
    const struct model_table *const t = &model->tables[table];
    for (size_t i = t->ops[row].len; i-- > 0 && t->ops[row].at[i].cell.committed > since;)
        if (t->ops[row].at[i].cell.committed <= until) return true;
    for (size_t i = t->eras.len; i-- > 0 && t->eras.at[i].since > since;)
        if (t->eras.at[i].since <= until) return true;
    return false;
}

void model_rewind(struct model *model, int64_t time) {
    for (struct model_table *t = model->tables; t < model->tables + MODEL_TABLES; t++)
        for (uint32_t row = 0; row < MODEL_ROWS; row++)
            while (t->ops[row].len > 0 && t->ops[row].at[t->ops[row].len - 1].cell.committed > time)
                t->ops[row].len--;
}

void model_erase(struct model *model, const struct model_place *place, int64_t time) {
    struct model_op *const ops = model->tables[place->table].ops[place->row].at;
    size_t *const len = &model->tables[place->table].ops[place->row].len;
    size_t kept = 0;
    for (size_t i = 0; i < *len; i++) {
        const struct model_cell *const cell = &ops[i].cell;
        const bool in_column = ops[i].verb <= MODEL_DELETE_COLUMN &&
                               cell->family == place->family && cell->qualifier == place->qualifier;
        if (cell->committed > time || !(place->whole_row || in_column)) ops[kept++] = ops[i];
    }
    *len = kept;
}

/* One row, as time passes. */
struct replay {
    const struct model_era *era;
    struct model_cells *cells;
    struct model_cells *ended; /* Gets the cells that were visible for a while. May be NULL. */
};

static void end_life(struct replay *r, struct model_cell cell, int64_t time) {
    cell.ended = time;
    if (r->ended && time > cell.committed) VV_ASSERT(VEC_PUSH(&r->ended->list, cell));
}

static bool same_column(const struct model_cell *a, const struct model_cell *b) {
    return a->family == b->family && a->qualifier == b->qualifier;
}

/* Whether an operation on a row ends the life of an earlier cell of that row. */
static bool removes(const struct model_op *op, const struct model_cell *cell) {
    const bool same_family = op->cell.family == cell->family;
    switch (op->verb) {
    case MODEL_PUT:
    case MODEL_DELETE_VERSION:
        return same_column(&op->cell, cell) && op->cell.version == cell->version;
    case MODEL_DELETE_COLUMN:
        return same_column(&op->cell, cell);
    case MODEL_DELETE_COLUMNS:
        return same_family && keys_in_range(cell->qualifier, op->cell.qualifier, op->end_qualifier);
    case MODEL_DELETE_FAMILY:
        return same_family;
    case MODEL_DELETE_ROW:
        break;
    }
    return true;
}

static void apply_op(struct replay *r, const struct model_op *op) {
    size_t kept = 0;
    for (size_t i = 0; i < r->cells->list.len; i++) {
        const struct model_cell cell = r->cells->list.at[i];
        if (removes(op, &cell))
            end_life(r, cell, op->cell.committed);
        else
            r->cells->list.at[kept++] = cell;
    }
    r->cells->list.len = kept;
    if (op->verb == MODEL_PUT) VV_ASSERT(VEC_PUSH(&r->cells->list, op->cell));
}

/* Drops what has expired by `time`. A ttl takes nothing from before the era that has it. */
static void expire(struct replay *r, int64_t time) {
    size_t kept = 0;
    for (size_t i = 0; i < r->cells->list.len; i++) {
        const struct model_cell cell = r->cells->list.at[i];
        const int64_t ttl_ns = r->era->families[cell.family].ttl_ns;
        if (ttl_ns > 0 && time >= cell.committed + ttl_ns)
            end_life(r, cell, VV_MAX(cell.committed + ttl_ns, r->era->since));
        else
            r->cells->list.at[kept++] = cell;
    }
    r->cells->list.len = kept;
}

static int in_scan_order(const void *left, const void *right) {
    const struct model_cell *const a = left;
    const struct model_cell *const b = right;
    if (a->family != b->family) return VV_ORDER(a->family, b->family);
    if (a->qualifier != b->qualifier) return VV_ORDER(a->qualifier, b->qualifier);
    if (a->version != b->version) return VV_ORDER(b->version, a->version);
    return VV_ORDER(b->committed, a->committed);
}

/* Drops each column's lowest versions beyond its family's limit, which is 0 for a dropped one. */
static void limit_versions(struct replay *r, int64_t time) {
    VEC_SORT(&r->cells->list, in_scan_order);
    struct model_cell *const cells = r->cells->list.at;
    size_t kept = 0;
    for (size_t i = 0; i < r->cells->list.len; i++) {
        const struct varve_family *const family = &r->era->families[cells[i].family];
        const size_t limit = VV_MAX(family->versions, 1);
        if (family->is_dropped || (kept >= limit && same_column(&cells[kept - limit], &cells[i])))
            end_life(r, cells[i], time);
        else
            cells[kept++] = cells[i];
    }
    r->cells->list.len = kept;
}

static void begin_era(struct replay *r, const struct model_era *era) {
    expire(r, era->since); /* By the old ttl, so that a longer one brings nothing back. */
    r->era = era;
    if (era->began_with == MODEL_TRUNCATE || era->began_with == MODEL_DROP)
        apply_op(r, &(struct model_op){.verb = MODEL_DELETE_ROW, .cell.committed = era->since});
    expire(r, era->since);
    limit_versions(r, era->since);
}

static void replay(struct replay *r, const struct model_table *table, uint32_t row, int64_t until) {
    const struct model_op *const ops = table->ops[row].at;
    const size_t len = table->ops[row].len;
    size_t next = 0;
    r->era = table->eras.at;
    for (size_t era = 0; era < table->eras.len && table->eras.at[era].since <= until; era++) {
        const bool is_last = era + 1 == table->eras.len;
        const int64_t end = is_last ? until : VV_MIN(until, table->eras.at[era + 1].since);
        begin_era(r, &table->eras.at[era]);
        while (next < len && ops[next].cell.committed <= end) {
            const int64_t time = ops[next].cell.committed;
            expire(r, time);
            while (next < len && ops[next].cell.committed == time) apply_op(r, &ops[next++]);
            limit_versions(r, time);
        }
    }
    expire(r, until);
}

void model_row_at(const struct model *model, uint32_t table, uint32_t row, int64_t time,
                  struct model_cells *out) {
    replay(&(struct replay){.cells = out}, &model->tables[table], row, time);
}

void model_row_history(const struct model *model, uint32_t table, uint32_t row,
                       struct model_cells *out) {
    struct model_cells left = {0};
    struct replay r = {.cells = &left, .ended = out};
    replay(&r, &model->tables[table], row, VARVE_FOREVER);
    for (size_t i = 0; i < left.list.len; i++) end_life(&r, left.list.at[i], VARVE_FOREVER);
    VEC_FREE(&left.list);
    VEC_SORT(&out->list, in_scan_order);
}
