/* Maps the times of a store whose clock is ahead to true ones, by cutting the jumps out. A jump
 * shows as a gap between commits, so the map keeps every commit apart from and in order with every
 * other. */
#pragma once

#include "base/error.h"
#include "base/macros.h"

/* A lead of up to this is left to run out by itself. It is measured later than the jump that caused
 * it, and a cluster's nodes run a little ahead. */
#define REWIND_TOLERANCE_NS (3 * VV_NS_PER_S)

enum {
    TIME_MAP_MAX_CUTS = 16
};

/* Zeroed, it changes nothing. */
struct time_map {
    size_t count;
    struct time_cut {
        int64_t end;           /* A commit's time. The stretch just before it is cut out. */
        int64_t length;        /* Whole seconds, so that versions in any unit move exactly. */
    } cuts[TIME_MAP_MAX_CUTS]; /* In order. */
};

/* Earlier times stay as they are. The map has a cut. */
static inline int64_t time_map_first_moved(const struct time_map *map) {
    return map->cuts[0].end - map->cuts[0].length;
}

/* A time within a cut becomes the last one before it. VARVE_FOREVER stays. */
int64_t time_map_apply(const struct time_map *map, int64_t time);

/* For the excluded end of a span, such as a cell's death. One within a cut becomes the first time
 * after it, so that the span keeps all that comes before the cut. */
int64_t time_map_apply_to_end(const struct time_map *map, int64_t end);

/* Finds the gaps among commit times that come in any order, in bounded memory. */
struct timeline;

/* Both ends count as commits. It is one allocation, for free(). NULL if there is no memory. */
struct timeline *timeline_new(int64_t created, int64_t now);

void timeline_add(struct timeline *t, int64_t time); /* Ignores one beyond the ends. */

/* The map that brings its end to within seconds of `true_now`. The system's clock was put right at
 * the reading `stepped_back`, which is 0 if that is not known. */
struct time_map timeline_choose_cuts(const struct timeline *t, int64_t true_now,
                                     int64_t stepped_back);
