/* An open table: its schema, its regions and its memstores. The embedded back end gives users this
 * very structure as their handle. */
#pragma once

#include "region/catalog/region_info.h"
#include "region/catalog/schema_version.h"
#include "region/memstore/memstore.h"

/* A family's memstores serve all of its regions, so a split need not touch them. */
struct family_memory {
    struct memstore *_Atomic active; /* Either is NULL while it has no cells. */
    struct memstore *frozen;
};

typedef VEC(struct region *) region_list;

struct varve_table {
    const struct backend *backend; /* The set's. */
    struct region_set *set;
    uint32_t id;
    /* The latest version. It and those before it last as long as the table. */
    struct schema_version *_Atomic schema_version;
    const struct varve_schema *_Atomic schema; /* That schema version's. */
    /* These four never change, and are zero unless it is a clone. */
    struct varve_table *parent; /* Only in a table that belongs to a set. */
    uint32_t depth;             /* How many ancestors it has. Likewise. */
    struct fork fork;
    int64_t cloned; /* When it was made, which is after its fork time. */
    /* Unless 0, a schema change is being stored, so the GC rules after this time are not yet known.
     * Under state_mu. */
    int64_t altering_since;
    bool is_reserved;         /* Only the store itself writes it, not even the filesystem. */
    _Atomic bool is_released; /* See table_set_released. */
    region_list regions;      /* In order, covering every row. See docs/internals/locking.md. */
    struct varve_table *next_in_bucket; /* See table_names.c. */
    struct family_memory memory[VARVE_MAX_FAMILIES];
};

/* It has no regions, and belongs to no set. Takes the schema versions over, also when it returns
 * NULL for lack of memory, as it does when given NULL. */
struct varve_table *table_new(uint32_t id, struct schema_version *latest);
void table_free(struct varve_table *t); /* Accepts NULL. */

typedef VEC(struct varve_table *) table_list;

/* As table_new, but the list owns the table. */
struct varve_table *table_list_add(table_list *list, uint32_t id, struct schema_version *latest);
void table_list_free(table_list *list);

/* The ancestor that is no clone, or the table itself. */
static inline const struct varve_table *table_root(const struct varve_table *t) {
    while (t->parent) t = t->parent;
    return t;
}

/* The table whose past this one shows at that time: itself, or up to its fork an ancestor. */
static inline const struct varve_table *table_shown_at(const struct varve_table *t, int64_t time) {
    while (t->parent && time <= t->fork.time) t = t->parent;
    return t;
}

/* The time as of which a clone reads the table, or 0 if that is not one of its ancestors. */
int64_t table_reads_ancestor_at(const struct varve_table *clone,
                                const struct varve_table *ancestor);

/* A system table is dropped only by system_tables_destroy, which gives up its past too. */
bool table_is_destroyed(const struct varve_table *t);

/* Marks a destroyed table whose stored regions are all gone. Its list of regions must be empty, and
 * gets a stand-in that maintenance passes over. False if there is no memory. */
bool table_set_released(struct varve_table *t);

/* -ENOENT once it is dropped. */
int table_check_exists(const struct varve_table *t, vv_error *err);

/* As varve_table_schema_at. */
const struct varve_schema *table_schema_at(const struct varve_table *t, int64_t as_of);

/* The index of the region that has the row. */
size_t table_locate(const struct varve_table *t, vv_slice row);

/* The index of the region that has the rows just before an end, which may be open. */
size_t table_locate_end(const struct varve_table *t, vv_slice end_row);

static inline struct region *table_region_of(const struct varve_table *t, vv_slice row) {
    return t->regions.at[table_locate(t, row)];
}
