/* A range of a table's rows and the files that hold them. Once it is shared it never changes, but
 * for its hints: a flush or a compaction makes a successor. Handles are counted. */
#ifndef VARVE_REGION_CATALOG_REGION_INFO_H
#define VARVE_REGION_CATALOG_REGION_INFO_H

#include <stdatomic.h>

#include "region/compaction/family_store.h"

/* Not stored, and harmless to lose. */
struct region_hints {
    _Atomic uint64_t wasted[VARVE_MAX_FAMILIES]; /* See picker_is_wasteful. */
    _Atomic uint64_t unsplittable_bytes;         /* Its size when no row was fit to split at. */
    _Atomic bool is_backing_off; /* Maintenance failed, and waits for the region's next flush. */
};

struct region {
    _Atomic uint32_t holders;
    uint64_t id;
    uint32_t table;
    vv_slice from_row;
    vv_slice end_row;      /* Excluded; empty is open. */
    int64_t through;       /* Its files hold every commit up to this time, and none after. */
    bool has_chosen_start; /* By a user, so it is not merged with the region before. */
    bool is_saved;         /* For the catalog: its manifest is stored already. */
    bool is_remote;        /* Another process has it, and here it has no files. */
    bool is_unloadable;    /* Likewise, but it is ours, and its manifest is damaged. */
    uint64_t owner;        /* Of a foreign one: the node that has it, or 0. */
    struct region_hints hints;
    uint32_t family_count; /* Those after, which an alter has added, have no files here yet. */
    struct family_store families[VARVE_MAX_FAMILIES];
};

/* Without files. Copies the rows. NULL if there is no memory. */
struct region *region_new(uint64_t id, uint32_t table, uint32_t family_count, vv_slice from_row,
                          vv_slice end_row);

/* Like `r`, but without files. NULL if there is no memory. */
struct region *region_clone_empty(const struct region *r, uint64_t id);

/* These two add to a region that no other thread sees yet: a file, of which `bytes` are its part,
 * or all the runs of another region. False if there is no memory. */
bool region_add_file(struct region *r, struct sorted_file *file, uint64_t bytes);
bool region_add_runs(struct region *r, const struct region *from);

/* What a rewrite did to one store. Zeroed, it changes nothing. */
struct family_change {
    struct run_window replaced;
    struct rewritten files;
};

/* Takes one change for each of its table's families. NULL if there is no memory. */
struct region *region_apply_changes(const struct region *r, const struct family_change *changes,
                                    uint32_t count);

struct region *region_hold(struct region *r);
void region_release(struct region *r); /* Accepts NULL. */

uint64_t region_bytes(const struct region *r);
/* Appends the ids of its sorted files. False if there is no memory. */
bool region_list_files(const struct region *r, object_ids *out);

/* Visits the live and history runs of every store. A non-zero result ends it and is returned. */
typedef int run_visitor(void *context, const struct run *run);
int region_visit_runs(const struct region *r, run_visitor *visit, void *context);

#endif
