/* Shows what is in a store's packs. Not part of the public API. */
#pragma once

#include "region/blob/pack.h"
#include "region/repair/inspect_files.h"

/* For the functions of region/repair/inspect_files.h. */
struct region_set *inspect_regions_of(struct varve *db);

/* Counts the copies of damaged files that repairs have left. No erasure reaches those. */
int inspect_count_set_aside(struct varve *db, uint64_t *count, vv_error *err);

struct pack_totals {
    uint64_t id;
    uint32_t records;
    uint64_t bytes; /* Of those records, as they are stored. */
    uint64_t raw_bytes;
};

/* -ENOENT if there is no such pack. */
int inspect_pack_totals(struct varve *db, uint64_t id, struct pack_totals *out, vv_error *err);

/* Leaves out packs that cannot be opened. A non-zero result ends the visit and is returned. */
typedef int inspect_pack_visitor(void *context, const struct pack_totals *pack);
int inspect_packs(struct varve *db, inspect_pack_visitor *visit, void *context, vv_error *err);

/* Visits one pack's records. */
typedef int inspect_record_visitor(void *context, uint32_t number,
                                   const struct pack_record *record);
int inspect_pack(struct varve *db, uint64_t id, inspect_record_visitor *visit, void *context,
                 vv_error *err);

/* Returns 1 and where a blob lies in its pack, or 0 if it is missing. */
int inspect_blob(struct varve *db, const struct varve_blob *blob, struct pack_record *out,
                 vv_error *err);
