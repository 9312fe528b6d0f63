/* A region: a range of a table's rows, and the files that hold them. Like a Version in LevelDB, it
 * never changes once other threads can see it, but for its hints. A flush or a compaction makes a
 * new one with the same id. Handles are reference-counted. */
#pragma once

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
    vv_slice end_row; /* Excluded; empty is open. */
    int64_t through;  /* Its files hold every commit up to this time, and none after. */
    /* A user chose its first row, so it is not merged with the region before. */
    bool has_chosen_start;
    bool is_saved;      /* For the catalog: its manifest is stored already. */
    bool is_remote;     /* Another node of the cluster has it, and here it has no files. */
    bool is_unloadable; /* It is ours, but counts as remote because its manifest is damaged. */
    uint64_t owner;     /* If it is remote: the node that has it, or 0. */
    struct region_hints hints;
    uint32_t family_count; /* Families that were added later have no files here yet. */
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

/* What a flush or a compaction did to one family store. Zeroed, it changes nothing. */
struct family_change {
    struct run_window replaced;
    struct rewritten files;
};

/* The region that results from one change for each of its table's families. NULL if there is no
 * memory. */
struct region *region_apply_changes(const struct region *r, const struct family_change *changes,
                                    uint32_t count);

struct region *region_hold(struct region *r);
void region_release(struct region *r); /* Accepts NULL. */

uint64_t region_bytes(const struct region *r);
/* Appends the ids of its sorted files. False if there is no memory. */
bool region_list_files(const struct region *r, object_ids *out);

/* Visits the live and history runs of every family. A non-zero result ends the visit and is
 * returned. */
typedef int run_visitor(void *context, const struct run *run);
int region_visit_runs(const struct region *r, run_visitor *visit, void *context);
