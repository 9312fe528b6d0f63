/* Finds, and rewrites away, the cells that no readable time can see. */
#pragma once

#include "region/catalog/retention_rules.h"
#include "region/region_set.h"
#include "region/sstable/sorted_file.h"

enum reclaim_effort {
    RECLAIM_CHEAP, /* Only where the gain is worth the writing. */
    RECLAIM_ALL,
};

/* Flushes first. */
int reclaim_cells(struct region_set *set, enum reclaim_effort effort, vv_error *err);

/* A stored put, visible or not. */
struct stored_put {
    const struct varve_table *table;
    const struct varve_cell *cell; /* For a large value, it has only the length. */
    double bytes;                  /* About what it takes on disk, without its blob. */
    bool is_inherited;             /* It was alive at a time that a living clone has forked from. */
    bool is_destroyed;             /* With its table, and no clone can read it at any time. */
};

/* Whether the rules leave a time that sees it. */
bool reclaim_is_needed(const struct rules *rules, const struct stored_put *put);

/* Visit every stored put, and of a clone only its own. A non-zero result ends the visit and is
 * returned. */
typedef int put_visitor(void *context, const struct stored_put *put, vv_error *err);
int reclaim_visit_puts(struct region_set *set, put_visitor *visit, void *context, vv_error *err);
int reclaim_visit_table(struct varve_table *t, put_visitor *visit, void *context, vv_error *err);

/* Fills an empty list, in order, with the sorted files that its regions list. */
int reclaim_list_files(struct region_set *set, object_ids *out, vv_error *err);

/* Visits every blob that a sorted file refers to, at least once. */
int reclaim_visit_references(struct region_set *set, reference_visitor *visit, void *context,
                             vv_error *err);
