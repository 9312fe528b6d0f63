/* Named times: the rows of "varve.snapshots". */
#pragma once

#include "base/error.h"
#include "region/cell/readable_times.h"

/* A snapshot whose name starts with this keeps a time for an undo, and expires after a day. */
#define SNAPSHOTS_UNDO_PREFIX "varve.undo-"
/* A day, and time for the restore that made it to end. */
#define SNAPSHOTS_UNDO_LIFETIME_NS (25 * VV_NS_PER_HOUR)

int snapshots_open(struct varve *db, vv_error *err);

/* Fills an empty list with their times, in order; a time that has two names is there twice. */
int snapshots_get_times(struct varve *db, time_list *times, vv_error *err);

int snapshots_exist(struct varve *db, vv_error *err); /* Returns whether there are any. */

/* As their namesakes in varve.h, given any back end's handle of the table. */
int snapshots_find(struct varve_table *table, const char *name, int64_t *time, vv_error *err);
int snapshots_visit(struct varve_table *table, varve_snapshot_visitor *visit, void *context,
                    vv_error *err);

/* Deletes the snapshots for an undo that are old enough by the set's clock. What fails is left for
 * the next time, since thinning must go on. */
struct region_set;
void snapshots_expire(struct varve *db, struct varve_table *table, struct region_set *set);

/* -ENOENT if there is no such snapshot, and -EPERM if a lock of the set keeps it. Gives the commit
 * time of its row. */
int snapshots_check_deletion(struct varve_table *table, struct region_set *set, const char *name,
                             int64_t *made, vv_error *err);

int snapshots_check_name(const char *name, vv_error *err);
