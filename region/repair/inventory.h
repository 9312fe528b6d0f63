/* The first step of a repair: collects all that a store's manifests and sorted files say of
 * themselves, without the catalog. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "region/catalog/manifest.h"
#include "region/catalog/table_handle.h"
#include "region/cell/cell.h"
#include "region/repair/repair_state.h"

/* Where a region starts, as far as the catalog's sorted files still tell. */
struct boundary {
    uint32_t table;
    vv_slice row;
    int64_t since;
    bool is_gone;
};

struct boundaries { /* Start it zeroed. */
    VEC(struct boundary) list;
    struct arena rows;
};

/* Returns whether a region starts at `row`, and lowers *end_row to the start of the next region. */
bool boundaries_find(const struct boundaries *b, uint32_t table, vv_slice row, vv_slice *end_row);

struct inventory_file {
    uint64_t id;
    struct sorted_file *file; /* NULL if neither it nor a manifest has its summary. */
    bool is_used;             /* Set by range_cover, if a region has it. */
};

struct inventory { /* Start it zeroed. */
    struct manifest_loader loader;
    VEC(struct region *) regions;                 /* From the manifests that are sound. */
    VEC(struct inventory_file) files;             /* Those that exist, by id. */
    VEC(struct schema_version *) schema_versions; /* By table; NULL where none was found. */
    struct boundaries boundaries;
    int64_t latest; /* The latest of all the times in them. */
    int64_t latest_commit;
};

int inventory_take(struct repair_state *state, struct inventory *out, vv_error *err);
/* Adds the clones that only the log has, and the tables that its batches write although the record
 * that made them is lost. Sorted files hold the commits up to `flushed`. */
int inventory_add_log(struct inventory *inventory, const struct log_summary *log, int64_t flushed,
                      vv_error *err);
void inventory_free(struct inventory *inventory);

struct inventory_file *inventory_find(const struct inventory *inventory,
                                      uint64_t id); /* Or NULL. */

/* Gives an empty table its regions. The log has all commits after `flushed`. Returns whether a
 * manifest was missing. */
int range_cover(struct inventory *inventory, struct varve_table *t, int64_t flushed, vv_error *err);
