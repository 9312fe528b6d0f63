/* Turns a file's records into cells. A record is a row, whose columns the options map, or else one
 * cell. */
#pragma once

#include "tools/import/import_options.h"
#include "tools/import/stage.h"

enum mapping_style {
    MAPPING_CSV,      /* A missing column is an error. */
    MAPPING_EXPORTED, /* Likewise, and the names are FAMILY:QUALIFIER, spelled exactly. */
    MAPPING_JSON,     /* Names are exact, and only those of the key and version must be there. */
};

struct mapping;

/* Borrows the options and the stage. */
int mapping_new(const struct import_options *options, struct stage *stage, enum mapping_style style,
                struct mapping **out, vv_error *err);
void mapping_free(struct mapping *m); /* Accepts NULL. */

/* Settles where each column goes, for the records that follow. */
int mapping_bind(struct mapping *m, const struct fields *names, vv_error *err);
int mapping_apply(struct mapping *m, const struct fields *values, uint64_t line, vv_error *err);

/* Follows the last record. Fails if a --map or a --skip has matched no column, or if the versions
 * could all be dates. */
int mapping_finish(const struct mapping *m, vv_error *err);

/* ---- Records that are single cells, as an export writes them ---- */

struct cell_layout {
    size_t fields[CELL_FIELD_COUNT];
    struct buf key; /* The caller frees it. */
    struct version_reader versions;
    uint64_t families_with_unit; /* Bit N is set once a version has settled the unit of family N. */
};

void cells_start(struct cell_layout *layout, const struct import_options *options,
                 struct stage *stage);

/* Returns whether these are a cell's fields and no others. The version may be missing. */
bool cells_bind(struct cell_layout *layout, const struct fields *names);

int cells_apply(struct cell_layout *layout, const struct fields *values, uint64_t line,
                struct stage *stage, vv_error *err);
