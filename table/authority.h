/* Whether a caller may destroy history. It may if it is in no run, and could write the store's
 * directory itself. docs/reference/protection.md has the rules. */
#pragma once

#include "base/error.h"

/* Zeroed, it allows everything. */
struct authority {
    const char *refusal; /* A static text, which says why not and what to do. */
    bool is_in_run;
};

extern const struct authority authority_full;
extern const struct authority authority_of_run;

/* This process's own. It asks only about runs: a process that has opened a store itself has shown
 * that it can write it, and a mount's daemon decides about its own clients. */
const struct authority *authority_of_self(void);

/* Returns 0, or fails with -EPERM. `action` completes "cannot". */
int authority_check(const struct authority *authority, const char *action, vv_error *err);

/* The same if the policy keeps less than the present one, or if the lock changes, since a longer
 * lock cannot be taken back either. `lock_ns` may be HISTORY_LOCK_UNCHANGED. */
int authority_check_policy(const struct authority *authority, struct varve *db,
                           const struct varve_table *table, const struct varve_retention *policy,
                           int64_t lock_ns, vv_error *err);

/* The same if the alteration hides cells. */
int authority_check_alter(const struct authority *authority, const struct varve_table *table,
                          const struct varve_family *families, size_t count, vv_error *err);
