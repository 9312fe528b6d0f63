/* A branch's table without history, for the directories that varve 0.1.0 has marked so. Such a
 * table has no past to share, so a branch of the present gets a copy of its parent's. Most branches
 * need none, and have none. */
#pragma once

#include "fs/core/fs.h"

/* Gives the tree such a table, unless it has one. */
int branch_scratch_ensure(struct fs *tree, vv_error *err);

/* For a branch that is about to be made. The caller holds the parent's commit_lock alone. */
int branch_scratch_copy(const struct rows *parent, const char *name, vv_error *err);

/* Visits the inodes that have been written in it since the fork, some several times. A non-zero
 * result ends the listing and is returned. */
typedef int branch_scratch_visitor(void *context, uint64_t id, vv_error *err);
int branch_scratch_list_changed(const struct rows *branch, branch_scratch_visitor *visit,
                                void *context, vv_error *err);

/* Returns whether anything in it has been written since the fork. */
int branch_scratch_has_changed(const struct rows *branch, vv_error *err);

/* Harmless if the branch has none. */
int branch_scratch_delete(struct varve *db, const char *name, vv_error *err);

/* Deletes those that a crash has left without their branch. A failure is logged. */
void branch_scratch_collect(struct varve *db);
