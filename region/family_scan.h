/* Scans one family in one region, like HBase's StoreScanner: merges its memstores and sorted files,
 * with those of a clone's ancestors, and leaves out what the query does not see. */
#pragma once

#include "region/ancestors.h"
#include "region/catalog/erasures.h"
#include "region/catalog/retention_rules.h"
#include "region/catalog/table_handle.h"
#include "region/cell/cell_reader.h"
#include "region/memstore/memstore.h"

/* What all families of a scan read from. The scan holds a reference to each. */
struct scan_sources {
    struct varve_table *table;
    const struct schema_version *schema_version;
    struct region *region;
    struct ancestor *ancestors;
    size_t ancestor_count;
    struct generation *generations[2];
    struct erasures *erasures;
    struct rules *rules; /* NULL, unless only cells that they leave readable are wanted. */
    bool is_present;
};

/* One family of one ancestor. */
struct inherited {
    const struct memstore *memstores[2];
    struct iter_scope scope;
};

struct family_scan {
    uint32_t family;
    struct qualifier_list chosen;
    const struct memstore *memstores[2];
    struct inherited *inherited; /* For each ancestor. */
    bool is_open;
    bool has_cell; /* Which is reader.source->cell. */
    struct reader_plan plan;
    struct reader reader;
};

/* Starts on the plan's rows, which lie within all the regions, and finds the first cell. */
int family_scan_open(struct family_scan *f, const struct scan_sources *sources,
                     const struct reader_plan *plan, vv_error *err);
int family_scan_advance(struct family_scan *f, const struct scan_sources *sources, vv_error *err);
/* Accepts one that is not open. */
void family_scan_close(struct family_scan *f, const struct scan_sources *sources);

int family_scan_yield(const struct family_scan *f, struct varve_cell *out, vv_error *err);

/* For a reverse scan: puts the last row before the plan's end that may have a cell in *row, unless
 * that sorts later already. `f` is not open. */
int family_scan_find_last_row(struct family_scan *f, const struct scan_sources *sources,
                              const struct reader_plan *plan, struct buf *row, vv_error *err);
