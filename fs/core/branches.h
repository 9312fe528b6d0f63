/* Branches: writable copies of a tree as of any instant. A *tree* is the main tree or a branch, and
 * each is a `struct fs` that all of fs/ works on. The trees of a store share inode ids, actors and
 * runs, the limits on buffered writes, and the cache of inodes.
 *
 * fs_commit and fs_close of the main tree cover every branch. Any thread may call
 * anything, and `any` is any tree of the store. */
#pragma once

#include "fs/core/branch_rows.h"

/* Makes a branch of `parent` as of a readable time. With VARVE_PRESENT it holds every write that
 * has returned. Durable when it returns. -EEXIST if the name is taken, and -ERANGE if retention has
 * removed the time. */
int fs_branch_create(struct fs *parent, const char *name, int64_t time, vv_error *err);

/* The same, but calls `prepare` before anybody else can open the branch. If that fails, or a
 * crash stops it, there is no branch. It may open other branches, but neither make nor delete one.
 */
typedef int fs_branch_preparer(void *context, struct fs *branch, vv_error *err);
int fs_branch_create_with(struct fs *parent, const char *name, int64_t time,
                          fs_branch_preparer *prepare, void *context, vv_error *err);

/* Gives the branch's one `struct fs`, or with a NULL name the main tree's. -ENOENT if there is no
 * such branch. Release it before fs_close. */
int fs_branch_open(struct fs *any, const char *name, struct fs **out, vv_error *err);

/* Takes a further reference to a tree that the caller has open, and returns the tree. */
struct fs *fs_branch_hold(struct fs *tree);

/* Accepts NULL and the main tree. Hold no lock of an inode. */
void fs_branch_release(struct fs *tree);

/* As branch_rows_list. The visitor may call anything. */
int fs_branch_list(struct fs *any, fs_branch_visitor *visit, void *context, vv_error *err);

/* Visits the main tree, and the branches that have been opened, with no lock held. */
typedef void fs_tree_visitor(void *context, struct fs *tree);
void fs_branch_visit_open(struct fs *any, fs_tree_visitor *visit, void *context);

/* Between these two no branch is made or deleted. The lock comes before any tree's undo lock. */
void fs_branches_lock(struct fs *any);
void fs_branches_unlock(struct fs *any);

struct fs *fs_main_tree(struct fs *any);

const char *fs_branch_name(const struct fs *tree); /* NULL for the main tree. */

/* Returns whether the tree is a branch. */
bool fs_branch_info(const struct fs *tree, struct fs_branch_info *out);

bool fs_branch_has_open_files(struct fs *branch);

/* -ENOTEMPTY if the branch has branches of its own. */
int fs_branch_check_childless(struct fs *any, const char *name, vv_error *err);

/* Deletes the branch with its history and its buffered writes, even if it is in use. Whoever still
 * has it open then gets -ESTALE for everything, also once a new branch has the name. -ENOTEMPTY if
 * it has branches of its own. Durable when it returns. */
int fs_branch_delete(struct fs *any, const char *name, vv_error *err);
bool fs_branch_is_deleted(const struct fs *tree);

/* The same, but commits its buffered writes and calls `check` first, with no lock held. Nothing is
 * deleted if that fails, nor, with -EBUSY, if a change or an open has come since it began. */
typedef int fs_branch_checker(void *context, struct fs *branch, vv_error *err);
int fs_branch_delete_if(struct fs *branch, fs_branch_checker *check, void *context, vv_error *err);

/* Deletes what a crash has left of branches that were being made or deleted. A failure is logged.
 */
void fs_branches_collect(struct fs *any);
