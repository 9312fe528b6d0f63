/* The body of the log record that makes a clone. Until the next flush, that record is all that is
 * stored of it. */
#pragma once

#include "region/catalog/table_handle.h"

/* The table has one region, without files. */
void clone_record_put(struct buf *out, const struct varve_table *t);

/* The caller owns both results. The table's id is the region's `table`. */
int clone_record_get(vv_slice body, struct schema_version **versions, struct region **region,
                     vv_error *err);
