/* Stages an import: checks each cell, and keeps it in a temporary file. None reaches the table
 * until the whole file has passed. */
#pragma once

#include "tools/common/progress.h"
#include "tools/import/field_times.h"
#include "tools/import/repeats.h"
#include "tools/import/spool.h"

/* How often something was noticed, and where first. */
struct occurrences {
    uint64_t count;
    uint64_t line;
};

static inline void occurrences_add(struct occurrences *s, uint64_t line) {
    if (s->count++ == 0) s->line = line;
}

struct stage {
    /* The table's; or if `is_new`, one for it that has the families named so far. */
    struct varve_schema schema;
    bool is_new;
    struct varve_table *table; /* NULL if is_new. */
    enum varve_unit new_unit;  /* Of the families that it gains. */
    struct varve_family new_families[VARVE_MAX_FAMILIES];
    char new_names[VARVE_MAX_FAMILIES][VARVE_MAX_NAME + 1];

    struct spool cells;
    struct repeats keys;     /* Counts each pair of key and version. */
    struct repeats versions; /* Counts each key, up to the versions that are kept. */
    struct buf scratch;
    struct date_style dates;
    uint64_t assumed_date_line;
    int64_t now;
    uint64_t next_sample; /* As cell_count counts. */
    struct progress progress;

    /* For the report. */
    bool is_by_cell; /* Each record is one cell. Otherwise it is a row. */
    bool has_versions;
    uint64_t record_count;
    uint64_t cell_count;
    uint64_t cell_bytes;         /* Keys and values. */
    uint64_t titled_header_line; /* Unless 0, text above this line was passed over. */
    struct occurrences repeated_headers;
    struct occurrences spaced_fields;
    struct occurrences bare_rows; /* Rows with no value, and no --family to mark them in. */
    struct occurrences outranked; /* Sampled cells of which the table has a higher version. */
    struct repeat_count repeated;
    struct repeat_count hidden;
};

/* `table` is NULL if there is none of that name yet. Both are borrowed. `now` is the store's time.
 */
int stage_new(const char *name, struct varve_table *table, int64_t now, struct stage **out,
              vv_error *err);
void stage_free(struct stage *s); /* Accepts NULL. */

bool stage_has_family(const struct stage *s, vv_slice name);
int stage_family(struct stage *s, vv_slice name, uint32_t *out, vv_error *err);

/* Refuses whatever a batch would. */
int stage_cell(struct stage *s, const struct spooled_cell *cell, vv_error *err);

/* Follows a record's cells. Records with one `key` and `version` replace each other, and a read
 * sees `kept` versions of a key. */
int stage_record(struct stage *s, uint64_t line, vv_slice key, struct version version,
                 uint32_t kept, vv_error *err);

/* Counts the repeats, and turns to reading `cells`. Fails if the order of day and month is
 * still open, or two times of a key make one version.
 */
int stage_finish(struct stage *s, vv_error *err);
