/* Changes the policies of directories, and the ignore rules. They are stored with the store's other
 * retention rules, so whatever thins the store applies them. Each change is durable when it
 * returns, and holds in every tree that has the directory. The caller checks who may make it. */
#pragma once

#include "fs/core/rows.h"

/* The root has the store's. NULL makes another follow those above it again. No time that it has
 * lost comes back. */
int dir_policy_set(const struct rows *rows, uint64_t dir, const struct varve_retention *policy,
                   vv_error *err);

/* Returns whether that would remove some of the directory's past sooner, in any tree. */
int dir_policy_would_shorten(const struct rows *rows, uint64_t dir,
                             const struct varve_retention *policy, vv_error *err);

/* Gives up the directory's past before `time`, but for snapshots, pins and what is locked.
 * Directories below it that have policies of their own are not affected. It takes full effect at
 * the next thinning: see system_thin. */
int dir_policy_evict(const struct rows *rows, uint64_t dir, int64_t time, vv_error *err);

/* A restore or an undo that began at `start` brings directories back as new inodes. This gives each
 * the policy or the mark of the one that had its path at `then` or, failing that, last; and the
 * quota of the one that had it at `then`, which the caller pins. */
int dir_policies_renew(struct fs *fs, int64_t then, int64_t start, vv_error *err);

/* Drops the rules of directories that no readable time of any tree shows. A deleted one would
 * otherwise keep the table's times for ever. */
int dir_policies_prune(const struct rows *rows, vv_error *err);

/* -EINVAL unless the glob could match a name. */
int ignore_rule_check(const char *glob, vv_error *err);

/* Adding is -EPERM while the history is locked. From now on, directories whose names match keep no
 * history, or do again. */
int ignore_rule_add(const struct rows *rows, const char *glob, vv_error *err);
int ignore_rule_remove(const struct rows *rows, const char *glob, vv_error *err);

/* The same for one directory, whatever its name. Removing is -ENOENT if there is no such rule. */
int ignore_rule_mark(const struct rows *rows, uint64_t dir, vv_error *err);
int ignore_rule_unmark(const struct rows *rows, uint64_t dir, vv_error *err);

/* Put these around a change of the ignore rules while the filesystem is open. The first commits
 * what has been written under the old rules. The second touches an inode, because the present is
 * read as of the last commit, which must fall under the new ones. A full disk stops neither. */
int ignore_rules_begin_change(struct fs *fs, vv_error *err);
void ignore_rules_end_change(struct fs *fs, uint64_t touched);
