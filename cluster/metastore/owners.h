/* Which node owns each region. An owner writes its regions' records. The master writes one only if
 * it names no node, or one that is no longer in the membership. */
#pragma once

#include "cluster/metastore/metastore.h"
#include "region/shared.h"

/* Replaces the list's content, in order of region. */
int owners_read(struct pool *pool, ownership_list *out, vv_error *err);

int owners_write(struct writer_id *writer, const struct ownership *records, size_t count,
                 vv_error *err);

/* -EAGAIN unless the record is still as it was read. Its times stay. */
int owners_reassign(struct writer_id *writer, const struct ownership *record, uint64_t node,
                    vv_error *err);

/* With the catalog lock, for a region that the catalog does not list. */
int owners_delete(struct writer_id *writer, uint64_t region, vv_error *err);
