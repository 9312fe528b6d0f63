/* The retention rules for parts of the filesystem's tree: the policies of directories, and the
 * ignore rules. This layer stores and thins them, and keeps the filesystem's table readable at
 * every time that one of them wants. fs/history/retained.h says which inodes each applies to.
 *
 * These functions change a copy that no other thread sees, and return false if there is no memory.
 */
#pragma once

#include "region/catalog/retention_rules.h"

/* As a time at which to find an ignore rule: one that has not been ended. */
#define TREE_RULES_LATEST (VARVE_FOREVER - 1)

/* Makes `table` the one whose times are the union of the store's and the directories'. Call it
 * before any of the others. */
bool tree_rules_begin(struct rules *rules, uint32_t table);

/* NULL if the directory has none. */
struct rule *tree_rules_find(const struct rules *rules, uint64_t directory);

/* Gives the directory a rule that starts with the table's times but for `lost`, in place of any
 * that it had. Without a policy, it is inherited. */
bool tree_rules_put(struct rules *rules, uint64_t directory, const struct varve_retention *policy,
                    const time_list *lost);

void tree_rules_forget(struct rules *rules, uint64_t directory); /* Its ignore rules too. */

/* After thinning the others, gives the table the times that they have kept. */
bool tree_rules_unite(struct rules *rules);

/* The rule for that glob, or with "" for that directory, which is in force at the time; or NULL. */
struct ignore_rule *tree_rules_find_ignore(const struct rules *rules, const char *glob,
                                           uint64_t directory, int64_t time);
