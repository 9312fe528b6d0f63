/* Reads and writes the catalog, which is HBase's meta table: the schemas and the regions'
 * boundaries. It is one region, which the root names. Its writes go straight to sorted files, since
 * the log cannot be replayed without it. */
#pragma once

#include "region/catalog/table_handle.h"

enum {
    MANY_LOGGED_CLONES = 64
};

/* Stores a whole new catalog, and the manifests of these tables' regions. It takes effect when a
 * root names *id. The tables are in order of id from 1, and need belong to no set. */
int catalog_write(const struct file_options *file_options, struct varve_table *const *tables,
                  size_t count, int64_t time, uint64_t *id, vv_error *err);

/* Whether a cell of the catalog holds a schema, and whose. */
bool catalog_is_schema(const struct cell *cell, uint32_t *table);

/* Likewise for the cell of a region, or its tombstone. The qualifier is the region's first row. */
bool catalog_is_region(const struct cell *cell, uint32_t *table);

/* Loads every table and region, and unless the set is shared removes the files that none lists. */
int catalog_load(struct region_set *set, vv_error *err);

struct catalog_entry {
    const struct schema_version *schema_version; /* NULL unless it is new. */
    struct region *const *regions; /* Each replaces the one with the same first row. */
    size_t count;
    const struct region *gone; /* May be NULL. */
    bool has_no_regions;       /* All that it had go. Only for a destroyed table. */
};

/* Durably makes the change, storing the regions' manifests first. The caller holds layout_mu. */
int catalog_enter(struct varve_table *t, const struct catalog_entry *change, vv_error *err);

/* A local store makes a clone with one record in its log, which spares it the catalog's syncs. This
 * durably enters all such clones. It must come before the log is trimmed, and before any other
 * change to the catalog or to their manifests. The caller holds layout_mu. */
int catalog_enter_logged_clones(struct region_set *set, vv_error *err);

/* Enters them if they are many, so that no flush has to, and returns whether it did. Logs a
 * failure. */
bool catalog_catch_up(struct region_set *set);

bool catalog_has_table(const struct varve_table *t);

/* Stores the table's latest schema version in a manifest too, so that a repair finds it even
 * without the catalog. */
void catalog_copy_schema_to_manifest(const struct varve_table *t);
