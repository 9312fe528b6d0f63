/* What tables should hold, worked out in the plainest way: keep every operation and every schema,
 * and answer a read by replaying them. Keys are numbers here; keys.h gives them bytes that sort in
 * the same order. */
#pragma once

#include "base/vec.h"
#include "tests/table/model/keys.h"

enum {
    MODEL_TABLES = 12, /* One that takes the name of a dropped one counts as another. */
    MODEL_FAMILIES = 4,
    MODEL_ROWS = KEYS_MAX_COUNT,
    MODEL_QUALIFIERS = 12,
    MODEL_MAX_COLUMNS = 4, /* That a query names. */
};

struct model_value {
    uint64_t hash;
    uint32_t size;
    bool is_blob;
    const uint8_t *bytes; /* Only from model_keep. */
};

struct model_cell {
    uint32_t row;
    uint32_t family;
    uint32_t qualifier;
    int64_t version;
    int64_t committed;
    int64_t ended; /* Only from a scan of history. */
    struct model_value value;
};

struct model_cells {
    VEC(struct model_cell) list;
};

enum model_verb {
    MODEL_PUT,
    MODEL_DELETE_VERSION,
    MODEL_DELETE_COLUMN,
    MODEL_DELETE_COLUMNS,
    MODEL_DELETE_FAMILY,
    MODEL_DELETE_ROW,
};

struct model_op {
    enum model_verb verb;
    uint32_t table;
    struct model_cell cell; /* As much of it as the verb needs. */
    uint32_t end_qualifier; /* For MODEL_DELETE_COLUMNS. */
};

enum model_change {
    MODEL_CREATE,
    MODEL_ALTER,
    MODEL_TRUNCATE,
    MODEL_DROP,
    MODEL_CLONE,
};

/* A table from one change to the next. */
struct model_era {
    enum model_change began_with;
    int64_t since;
    uint32_t family_count;
    struct varve_family families[MODEL_FAMILIES];
};

struct model_table {
    const char *name;
    bool no_history;
    /* A clone starts with copies of its parent's eras and operations up to the fork. */
    uint32_t parent;
    int64_t forked; /* Both 0 unless it is a clone. */
    int64_t cloned;
    VEC(struct model_era) eras; /* Oldest first. None until it is created. */
    VEC(struct model_op) ops[MODEL_ROWS];
};

/* As struct varve_query. */
struct model_query {
    uint32_t table;
    uint32_t from_row;
    uint32_t to_row;
    bool one_row;
    vv_slice prefix;
    bool reverse;
    uint64_t limit;
    uint64_t families;
    struct model_column {
        uint32_t family;
        uint32_t qualifier;
    } columns[MODEL_MAX_COLUMNS];
    size_t column_count;
    uint32_t from_qualifier;
    uint32_t to_qualifier;
    bool has_version_range;
    int64_t min_version;
    int64_t max_version;
    uint32_t versions;
    struct varve_filter filter;
    int64_t as_of;
    enum varve_scan_kind kind;
    int64_t since;
};

/* As struct varve_erasure. */
struct model_place {
    uint32_t table;
    uint32_t row;
    uint32_t family;
    uint32_t qualifier;
    bool whole_row;
};

/* Start it zeroed, and generate the keys. */
struct model {
    struct keys rows;
    struct keys qualifiers;
    struct model_table tables[MODEL_TABLES];
    VEC(uint8_t *) kept;
};

void model_free(struct model *model);

/* Copies the bytes, until model_free. */
struct model_value model_keep(struct model *model, vv_slice bytes, bool is_blob);
vv_slice model_bytes(struct model_value value);

/* Operations with the same time form a batch. Times must not fall, from one call to either of these
 * to the next. */
void model_apply(struct model *model, struct model_op op, int64_t time);
void model_begin_era(struct model *model, uint32_t table, struct model_era era);

/* Gives a new table its parent's past. Its first era of its own must follow. */
void model_clone(struct model *model, uint32_t table, uint32_t parent, int64_t forked,
                 int64_t cloned);

/* The ancestor that is no clone, or the table itself. */
uint32_t model_root(const struct model *model, uint32_t table);

/* Forgets the batches that were committed after `time`. */
void model_rewind(struct model *model, int64_t time);

/* Forgets what was committed to a place by `time`. */
void model_erase(struct model *model, const struct model_place *place, int64_t time);

/* NULL if the table did not exist then. VARVE_FOREVER asks about the present. */
const struct model_era *model_era_at(const struct model *model, uint32_t table, int64_t time);

/* The same, but a clone has its parent's eras before it was made. */
const struct model_era *model_era_shown_at(const struct model *model, uint32_t table, int64_t time);

/* Of a table that has been created, even if it has been dropped. */
const struct model_era *model_last_era(const struct model *model, uint32_t table);

bool model_ever_had_ttl(const struct model *model, uint32_t table, uint32_t family);

/* Whether a batch or a change to its table has reached the row after `since`, and by `until`. */
bool model_row_changed(const struct model *model, uint32_t table, uint32_t row, int64_t since,
                       int64_t until);

/* What VARVE_AUTO_VERSION stands for at that time. */
int64_t model_auto_version(const struct model *model, uint32_t table, uint32_t family,
                           int64_t time);

/* Both fill an empty list, in scan order: with the cells that a row has at a time; and with every
 * put that was ever visible in it, and its end. */
void model_row_at(const struct model *model, uint32_t table, uint32_t row, int64_t time,
                  struct model_cells *out);
void model_row_history(const struct model *model, uint32_t table, uint32_t row,
                       struct model_cells *out);

/* The rest is in model_query.c. */

bool model_passes(const struct varve_filter *filter, vv_slice value);

/* Appends what a scan should yield while the store's clock shows `now`. For history, that is as if
 * every time were readable and as_of were for ever. */
void model_read(const struct model *model, const struct model_query *query, int64_t now,
                struct model_cells *out);

/* The query that stands for a get of that cell's column. */
struct model_query model_query_for(uint32_t table, const struct model_cell *column, int64_t as_of);

/* Finds the highest version that the column has at `now`. */
bool model_get(const struct model *model, uint32_t table, const struct model_cell *column,
               int64_t now, struct model_cell *out);
