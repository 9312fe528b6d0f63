/* A table's schema from one time on, which points to the versions before it. Creating, altering,
 * truncating and dropping a table each add one, and touch no cell. It never changes once other
 * threads can see it. */
#pragma once

#include "base/cursor.h"
#include "region/cell/gc_rules.h"

#define EVERY_FAMILY UINT64_MAX

/* Where a clone comes from. Its schema versions are copies of those that its parent had at the fork
 * time, then the one that made it, and then its own. */
struct fork {
    uint32_t parent; /* A table's id, lower than the clone's; or 0 for none. */
    int64_t time;
};

struct schema_version {
    struct schema_version *earlier;
    int64_t since;
    uint64_t cleared; /* Bit N: it deleted every cell of family N. */
    bool is_drop;
    struct varve_schema *schema; /* May be the earlier schema version's. */
    int64_t oldest_cell;         /* No stored cell was committed before this. */
    struct fork fork;            /* Zeroed, except in the version that made a clone. */
    struct gc_rules gc_rules[];  /* By family. */
};

struct schema_change {
    int64_t since;
    struct varve_schema *schema; /* From schema_new; NULL keeps the last. */
    uint64_t cleared;
    bool is_drop;
    struct fork fork;
};

/* Takes the schema over, also when it returns NULL for lack of memory. `earlier` may be NULL. */
struct schema_version *schema_version_new(struct schema_version *earlier,
                                          const struct schema_change *change);

/* Makes after `earlier` the change that made `model`, which is in another list, at `since`. */
int schema_version_repeat(struct schema_version *earlier, const struct schema_version *model,
                          int64_t since, struct schema_version **out, vv_error *err);

/* The schema versions of a new clone, the last of which is from `since` on. The parent must have a
 * version at the fork time. */
int schema_versions_fork(const struct schema_version *parent, const char *name, struct fork fork,
                         int64_t since, struct schema_version **out, vv_error *err);

/* The version that made the table as a clone, or NULL if it is none. */
const struct schema_version *schema_version_of_fork(const struct schema_version *latest);

/* Frees the one schema version, and returns the one before. */
struct schema_version *schema_version_pop(struct schema_version *version);
void schema_versions_free(struct schema_version *latest); /* Accepts NULL. */

static inline bool schema_version_has_own_schema(const struct schema_version *version) {
    return !version->earlier || version->earlier->schema != version->schema;
}

/* NULL before the first. */
const struct schema_version *schema_version_at(const struct schema_version *latest, int64_t time);

/* Leaves out the truncations that came before the oldest cell, so that they do not pile up. */
void schema_versions_put(struct buf *out, const struct schema_version *latest);
int schema_versions_get(vv_slice bytes, struct schema_version **out, vv_error *err);
int schema_versions_copy(const struct schema_version *latest, struct schema_version **out,
                         vv_error *err);
