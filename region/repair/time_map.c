#include "region/repair/time_map.h"

#include <stdlib.h>

#include "base/macros.h"

enum {
    BUCKETS = 1 << 18,
    LEAST_JUMP_IN = 4, /* Of several jumps, one is at least one part in this many of the lead. */
};

int64_t time_map_apply(const struct time_map *map, int64_t time) {
    if (time == VARVE_FOREVER) return time;
    int64_t removed = 0;
    for (const struct time_cut *cut = map->cuts; cut < map->cuts + map->count; cut++) {
        if (time < cut->end) return VV_MIN(time, cut->end - cut->length - 1) - removed;
        removed += cut->length;
    }
    return time - removed;
}

int64_t time_map_apply_to_end(const struct time_map *map, int64_t end) {
    return end == VARVE_FOREVER ? end : time_map_apply(map, end - 1) + 1;
}

struct timeline {
    int64_t created;
    int64_t now;
    int64_t width; /* Of a bucket. A gap within one bucket goes unseen. */
    struct bucket {
        int64_t first; /* 0 while it is empty. */
        int64_t last;
    } buckets[BUCKETS];
};

struct timeline *timeline_new(int64_t created, int64_t now) {
    struct timeline *const t = calloc(1, sizeof *t);
    if (!t) return NULL;
    t->created = created;
    t->now = now;
    t->width = VV_MAX(now - created, 0) / BUCKETS + 1;
    timeline_add(t, created);
    timeline_add(t, now);
    return t;
}

void timeline_add(struct timeline *t, int64_t time) {
    if (time < t->created || time > t->now) return;
    struct bucket *const b = &t->buckets[(time - t->created) / t->width];
    b->first = b->first ? VV_MIN(b->first, time) : time;
    b->last = VV_MAX(b->last, time);
}

static bool has_cut_at(const struct time_map *map, int64_t end) {
    for (size_t i = 0; i < map->count; i++)
        if (map->cuts[i].end == end) return true;
    return false;
}

/* The most that can be cut from the likeliest gap: the latest that could hold the whole lead, since
 * a store may well have been idle for longer before; or else the longest. */
static struct time_cut find_gap(const struct timeline *t, const struct time_map *map, int64_t lead,
                                int64_t stepped_back) {
    struct time_cut latest = {0};
    struct time_cut longest = {0};
    int64_t start = t->created;
    for (const struct bucket *b = t->buckets; b < t->buckets + BUCKETS; b++) {
        if (b->first == 0) continue;
        const struct time_cut gap = {b->first, (b->first - start - 1) / VV_NS_PER_S * VV_NS_PER_S};
        if (gap.length > 0 && !has_cut_at(map, gap.end)) {
            if (gap.length >= lead - REWIND_TOLERANCE_NS &&
                (stepped_back == 0 || start < stepped_back))
                latest = gap;
            if (gap.length > longest.length) longest = gap;
        }
        start = b->last;
    }
    return latest.end ? latest : longest;
}

static int compare_cuts(const void *left, const void *right) {
    return VV_ORDER(((const struct time_cut *)left)->end, ((const struct time_cut *)right)->end);
}

struct time_map timeline_choose_cuts(const struct timeline *t, int64_t true_now,
                                     int64_t stepped_back) {
    struct time_map map = {0};
    int64_t lead = (t->now - true_now + VV_NS_PER_S - 1) / VV_NS_PER_S * VV_NS_PER_S;
    while (lead > REWIND_TOLERANCE_NS) {
        struct time_cut cut = find_gap(t, &map, lead, stepped_back);
        /* If no gap explains the lead, the clock was wrong when the store was made. */
        if (t->created > true_now || cut.length < lead / LEAST_JUMP_IN ||
            map.count == TIME_MAP_MAX_CUTS - 1)
            cut = (struct time_cut){t->created, lead};
        cut.length = VV_MIN(cut.length, lead);
        lead -= cut.length;
        map.cuts[map.count++] = cut;
    }
    qsort(map.cuts, map.count, sizeof map.cuts[0], compare_cuts);
    return map;
}
