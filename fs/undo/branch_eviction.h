/* How a quota thins a directory's history in a branch. A directory's rule holds in every tree, so
 * evicting through that would let a branch's writers push out the past of its parent. */
#pragma once

#include "fs/core/rows.h"

/* Discards what was written below the directory in this branch, and replaced before `time`. As with
 * dir_policy_evict, directories below it that have policies of their own are not affected. Nor is
 * a file that has had a name elsewhere. */
int branch_evict(const struct rows *rows, uint64_t dir, int64_t time, vv_error *err);
