/* What limits the lives of a family's cells, from one time on, and what did before. Never changed
 * once made. */
#ifndef VARVE_REGION_CELL_GC_RULES_H
#define VARVE_REGION_CELL_GC_RULES_H

#include "region/cell/cell.h"

struct gc_rules {
    const struct gc_rules *earlier; /* NULL for the first, whose `since` is 0. */
    int64_t since;
    uint32_t versions;
    int64_t ttl_ns;
    int64_t cleared;       /* The latest time, up to `since`, when every cell was deleted; or 0. */
    int64_t limited_until; /* From this time on, all versions are kept. */
};

struct gc_rules gc_rules_first(const struct varve_family *family);

/* May point to `earlier`. If nothing changes, it is a copy of that. */
struct gc_rules gc_rules_next(const struct gc_rules *earlier, const struct varve_family *family,
                              int64_t since, bool clears);

static inline const struct gc_rules *gc_rules_at(const struct gc_rules *latest, int64_t time) {
    while (latest->earlier && latest->since > time) latest = latest->earlier;
    return latest;
}

/* When a ttl or a clearing first hides a put of that birth, or CELL_ALIVE. */
int64_t gc_rules_expiry(const struct gc_rules *latest, int64_t born);

#endif
