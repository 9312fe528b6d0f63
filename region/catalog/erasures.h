/* The targets of a pending erasure: rows and columns whose cells up to some time are to vanish. A
 * list never changes. Handles are reference-counted.
 *
 * A target in a system table is one in each table that has the same root ancestor, so that one list
 * serves for any number of branches. In a user's table it is for that table's own cells. */
#pragma once

#include "base/buf.h"
#include "base/env/env.h"
#include "region/cell/iter.h"

/* ---- Lists. Millions of targets in one table, as one varve_erasure that takes little memory. Only
 * the store's own tables take them. ---- */

void erasure_list_add_row(struct buf *list, vv_slice row);
void erasure_list_add_column(struct buf *list, struct varve_column column);
/* The rows from `first` up to, and without, `end`. A table's ranges must not overlap. */
void erasure_list_add_rows(struct buf *list, vv_slice first, vv_slice end);

/* It borrows the list. */
struct varve_erasure erasure_list_target(struct varve_table *table, const struct buf *list);
bool erasure_is_list(const struct varve_erasure *target);

/* ---- A pending erasure ---- */

struct erasures;

int erasures_new(const struct varve_erasure *targets, size_t count, int64_t through,
                 struct erasures **out, vv_error *err);
struct erasures *erasures_hold(struct erasures *e); /* Both accept NULL. */
void erasures_release(struct erasures *e);

int erasures_save(struct env *env, const struct erasures *e, vv_error *err);
int erasures_load(struct env *env, struct erasures **out, vv_error *err); /* NULL for none. */

/* Whether a target lies between two rows of a table, both included. */
bool erasures_touch(const struct erasures *e, const struct varve_table *t, vv_slice first_row,
                    vv_slice last_row);

/* Takes over an iterator of a family's cells, and returns whether any of them is erased. */
int erasures_find(const struct erasures *e, const struct varve_table *t, uint32_t family,
                  struct iter *source, vv_error *err);

/* Takes over an iterator of a family's cells, and returns one that leaves out the erased cells.
 * Borrows `e`, which may be NULL. A NULL source or result means that there was no memory. */
struct iter *erasures_filter(const struct erasures *e, const struct varve_table *t, uint32_t family,
                             struct iter *source);
