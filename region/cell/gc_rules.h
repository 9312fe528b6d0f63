/* A family's GC rules, as in Bigtable: its limit on versions, its ttl, and its truncations. Each
 * structure holds from one time on, and points to the rules before it. It never changes once it is
 * made. */
#pragma once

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

/* The rules after a change of schema. The result points to `earlier`, or is a copy of it if the
 * rules stay the same. */
struct gc_rules gc_rules_next(const struct gc_rules *earlier, const struct varve_family *family,
                              int64_t since, bool clears);

static inline const struct gc_rules *gc_rules_at(const struct gc_rules *latest, int64_t time) {
    while (latest->earlier && latest->since > time) latest = latest->earlier;
    return latest;
}

/* When a ttl or a truncation first hides a put that was committed at `born`, or CELL_ALIVE. */
int64_t gc_rules_expiry(const struct gc_rules *latest, int64_t born);

/* The same for a truncation alone, and any cell. */
int64_t gc_rules_truncation(const struct gc_rules *latest, int64_t born);
