/* Records that are single cells, as an export writes them. */
#ifndef VARVE_TOOLS_IMPORT_CELLS_H
#define VARVE_TOOLS_IMPORT_CELLS_H

#include "tools/import/import_options.h"
#include "tools/import/stage.h"

struct cell_layout {
    size_t fields[CELL_FIELD_COUNT];
    struct buf key; /* The caller frees it. */
    struct version_reader versions;
    uint64_t families_with_unit; /* Bit N is set once a version has settled the unit of family N. */
};

void cells_start(struct cell_layout *layout, const struct plan *plan, struct stage *stage);

/* Returns whether these are a cell's fields and no others. The version may be missing. */
bool cells_bind(struct cell_layout *layout, const struct fields *names);

int cells_apply(struct cell_layout *layout, const struct fields *values, uint64_t line,
                struct stage *stage, vv_error *err);

#endif
