/* Which of a table's cells its clones show. Whatever maintains a store counts those as live. */
#pragma once

#include "region/catalog/table_handle.h"
#include "region/cell/readable_times.h"

/* Adds the times as of which the table's living descendants read it, and sorts the list. */
int inherited_times_add(const struct varve_table *t, time_list *times, vv_error *err);

/* The last commit whose cells anybody can read: VARVE_FOREVER, unless the table is destroyed. Then
 * it is the latest of those times, or 0. It never rises. */
int64_t inherited_times_needed_through(const struct varve_table *t);

/* The last commit whose cells must stay in the table's files. It is the same, but counts only the
 * drops that have been flushed, since a replica takes the tables as of the last flush. */
int64_t inherited_times_kept_through(const struct varve_table *t);
