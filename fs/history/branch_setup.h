/* A branch of a past time may start with cells that no view of that time shows, and deletes them
 * before anybody can open it (fs/undo/new_branch.h). Its *setup* is the period from its fork until
 * that is done. The cells of those times do not make a sound tree, so whoever reads one of them
 * goes by the rules of the fork. Most branches have no setup. */
#pragma once

#include "base/vec.h"
#include "fs/history/paths.h"

/* In order and apart. Times that the table cannot read may count either way. */
typedef VEC(struct period) period_list;

/* For the setup's last batch. */
void branch_setup_put_end(const struct rows *rows, struct varve_batch *batch);

/* Fills an empty list with the setups in the tree's past, which has those of its ancestors. */
int branch_setup_list(const struct rows *rows, period_list *out, vv_error *err);

/* Gives the end of the tree's own setup, or else its fork, which is 0 for the main tree. */
int branch_setup_end(const struct rows *rows, int64_t *out, vv_error *err);
