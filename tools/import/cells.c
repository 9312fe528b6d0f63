#include "tools/import/cells.h"

#include "tools/import/names.h"

void cells_start(struct cell_layout *layout, const struct plan *plan, struct stage *stage) {
    *layout =
        (struct cell_layout){.versions = {.unit = plan->version_unit, .dates = &stage->dates}};
}

bool cells_bind(struct cell_layout *layout, const struct fields *names) {
    size_t found = 0;
    for (enum cell_field i = 0; i < CELL_FIELD_COUNT; i++) {
        layout->fields[i] = names_find(names, slice_of_string(cell_field_names[i]), 0, false);
        if (layout->fields[i] != NAME_ABSENT) {
            found++;
        } else if (i != CELL_FIELD_VERSION) {
            return false;
        }
    }
    return found == fields_count(names);
}

/* An export's numbers are versions, and stay as they are. A new family takes the unit that they
 * count time in, so that its later puts sort among them as they did in the exported table. */
static int read_version(struct cell_layout *layout, vv_slice text, const struct spooled_cell *cell,
                        struct stage *stage, struct version *out, vv_error *err) {
    struct stamp stamp;
    if (version_read(&layout->versions, text, cell->line, &stamp, err) < 0)
        return vv_error_code(err);
    const uint32_t family = cell->column.family;
    const uint64_t bit = UINT64_C(1) << family;
    if (stage->is_new && !(layout->families_with_unit & bit) &&
        (stamp.is_time ||
         version_guess_unit(stamp.number, &stage->new_families[family].version_unit))) {
        layout->families_with_unit |= bit;
    }
    return version_convert(&stamp, &stage->schema.families[family], out, err);
}

int cells_apply(struct cell_layout *layout, const struct fields *values, uint64_t line,
                struct stage *stage, vv_error *err) {
    vv_slice given[CELL_FIELD_COUNT];
    for (size_t i = 0; i < CELL_FIELD_COUNT; i++) given[i] = fields_at(values, layout->fields[i]);
    struct spooled_cell cell = {
        .line = line,
        .column = {.row = given[CELL_FIELD_ROW], .qualifier = given[CELL_FIELD_QUALIFIER]},
        .value = given[CELL_FIELD_VALUE],
    };
    if (stage_family(stage, given[CELL_FIELD_FAMILY], &cell.column.family, err) < 0) {
        return vv_error_code(err);
    }
    struct version version = {.number = VARVE_AUTO_VERSION};
    if (layout->fields[CELL_FIELD_VERSION] != NAME_ABSENT &&
        read_version(layout, given[CELL_FIELD_VERSION], &cell, stage, &version, err) < 0) {
        return vv_wrap(err, "version");
    }
    const struct varve_family *const family = &stage->schema.families[cell.column.family];
    cell.version = version.number;
    stage->is_by_cell = true;

    buf_clear(&layout->key);
    buf_put_sized(&layout->key, cell.column.row);
    buf_put_varint(&layout->key, cell.column.family);
    buf_put(&layout->key, cell.column.qualifier);
    if (buf_check(&layout->key, err) < 0 || stage_cell(stage, &cell, err) < 0) {
        return vv_error_code(err);
    }
    return stage_record(stage, line, buf_slice(&layout->key), version, family->versions, err);
}
