/* Shows what is in a region set's files, beside whatever else it is doing. Here a visitor's
 * non-zero result ends the visit and is returned. */
#pragma once

#include "region/cell/mutation.h"
#include "region/region_set.h"
#include "region/sstable/sorted_file.h"
#include "wal/wal.h"

struct file_in_region {
    const struct varve_schema *schema;
    uint64_t region;
    const struct sorted_summary *file;
    uint64_t bytes; /* The region's part. */
};

/* A file that regions share is visited for each. */
typedef int inspect_file_visitor(void *context, const struct file_in_region *file);
int inspect_files(struct region_set *set, inspect_file_visitor *visit, void *context);

struct inspect_content {
    void *context;
    inspect_file_visitor *on_file;
    int (*on_block)(void *context, enum block_tag tag, struct extent where, uint32_t raw_bytes);
    int (*on_cell)(void *context, const struct cell *cell); /* After its block. May be NULL. */
};

/* Visits a sorted file's sound blocks. -ENOENT if no region has it. */
int inspect_file(struct region_set *set, uint64_t id, const struct inspect_content *visit,
                 vv_error *err);

struct inspect_log {
    void *context;
    /* `type` is "batch", "prepared", "schema", "clock" or "mark". */
    int (*on_record)(void *context, uint64_t segment, struct extent where, const char *type,
                     int64_t time);
    /* After its batch. May be NULL. */
    int (*on_mutation)(void *context, const struct varve_schema *schema, const struct mutation *m);
};

/* Visits the log's sound records. Holds up no flush, and so skips a segment that one removes. */
int inspect_log(struct region_set *set, struct env *env, const struct inspect_log *visit,
                vv_error *err);

/* The id of the region that has a row. */
uint64_t inspect_region_of(struct varve_table *table, vv_slice row);
