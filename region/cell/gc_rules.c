#include "region/cell/gc_rules.h"

struct gc_rules gc_rules_first(const struct varve_family *family) {
    return (struct gc_rules){
        .versions = family->versions,
        .ttl_ns = family->ttl_ns,
        .limited_until = family->versions == VARVE_ALL_VERSIONS ? 0 : CELL_ALIVE,
    };
}

struct gc_rules gc_rules_next(const struct gc_rules *earlier, const struct varve_family *family,
                              int64_t since, bool clears) {
    if (!clears && earlier->versions == family->versions && earlier->ttl_ns == family->ttl_ns)
        return *earlier;
    struct gc_rules next = gc_rules_first(family);
    next.earlier = earlier;
    next.since = since;
    next.cleared = clears ? since : earlier->cleared;
    next.limited_until = VV_MAX(next.limited_until, VV_MIN(earlier->limited_until, since));
    return next;
}

int64_t gc_rules_expiry(const struct gc_rules *latest, int64_t born) {
    int64_t expiry = CELL_ALIVE;
    int64_t end = CELL_ALIVE; /* When `rules` ceased to hold. */
    for (const struct gc_rules *rules = latest; rules && end > born;
         end = rules->since, rules = rules->earlier) {
        if (rules->ttl_ns != 0 && rules->ttl_ns < end - born)
            expiry = VV_MAX(rules->since, born + rules->ttl_ns);
        if (rules->cleared > born) expiry = rules->cleared;
    }
    return expiry;
}

int64_t gc_rules_truncation(const struct gc_rules *latest, int64_t born) {
    int64_t first = CELL_ALIVE;
    for (const struct gc_rules *rules = latest; rules && rules->cleared > born;
         rules = rules->earlier)
        first = rules->cleared;
    return first;
}
