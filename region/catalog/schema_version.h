/* A table's schema from one time on, and the editions before it. Creating, altering, truncating and
 * dropping a table each make one, and touch no cell. Never changed once it is shared. */
#ifndef VARVE_REGION_CATALOG_SCHEMA_VERSION_H
#define VARVE_REGION_CATALOG_SCHEMA_VERSION_H

#include "base/cursor.h"
#include "region/cell/gc_rules.h"

#define EVERY_FAMILY UINT64_MAX

struct edition {
    struct edition *earlier;
    int64_t since;
    uint64_t cleared; /* Bit N: it deleted every cell of family N. */
    bool is_drop;
    struct varve_schema *schema; /* May be the earlier edition's. */
    int64_t oldest_cell;         /* None that is stored was committed before this. */
    struct terms terms[];        /* By family. */
};

struct amendment {
    int64_t since;
    struct varve_schema *schema; /* From schema_new; NULL keeps the last. */
    uint64_t cleared;
    bool is_drop;
};

/* Takes the schema over, also when it returns NULL for lack of memory. `earlier` may be NULL. */
struct edition *edition_new(struct edition *earlier, const struct amendment *amendment);

/* Frees the one edition, and returns the one before. */
struct edition *edition_pop(struct edition *e);
void editions_free(struct edition *latest); /* Accepts NULL. */

static inline bool edition_has_own_schema(const struct edition *e) {
    return !e->earlier || e->earlier->schema != e->schema;
}

/* NULL before the first. */
const struct edition *edition_at(const struct edition *latest, int64_t time);

/* Leaves out the truncations that came before the oldest cell, so that they do not pile up. */
void editions_put(struct buf *out, const struct edition *latest);
int editions_get(vv_slice bytes, struct edition **out, vv_error *err);
int editions_copy(const struct edition *latest, struct edition **out, vv_error *err);

#endif
