/* Each retention policy, with the times that it has left readable. A list of rules never changes
 * once other threads can see it. Handles are reference-counted. */
#pragma once

#include <stdatomic.h>

#include "base/env/env.h"
#include "region/catalog/history_lock.h"
#include "region/cell/readable_times.h"

enum {
    RULE_OF_STORE = 0 /* As a table's id, and as that rule's place in the list. */
};

/* Nothing else tells which past times still have all their cells, so the rules are stored twice,
 * under these ids. */
enum {
    RULES_MAIN = 1,
    RULES_SPARE = 2,
};

struct rule {
    uint32_t table;
    struct varve_policy policy;
    struct readable readable;
    struct history_lock lock;
};

struct rules {
    _Atomic uint32_t holders;
    VEC(struct rule) list;
};

/* The default policy alone, with every time from `created` on. NULL if there is no memory. */
struct rules *rules_new(int64_t created);
struct rules *rules_copy(const struct rules *rules); /* Likewise. */
struct rules *rules_hold(struct rules *rules);
void rules_release(struct rules *rules); /* Accepts NULL. */

/* The table's own rule, or else the store's. */
const struct rule *rules_for(const struct rules *rules, uint32_t table);

/* The age up to which the table's history is locked now, by its own rule or by the store's. */
int64_t rules_locked_ns(const struct rules *rules, uint32_t table, struct clock *clock);

/* Whether storing them needs FEATURE_HISTORY_LOCK. */
bool rules_have_locks(const struct rules *rules);

struct policy_change {
    uint32_t table;
    struct varve_policy policy;
    int64_t lock_ns; /* Or HISTORY_LOCK_UNCHANGED. */
};

/* A copy with the change made, in which the table has a rule of its own. NULL if there is no
 * memory. */
struct rules *rules_changed(const struct rules *rules, const struct policy_change *change,
                            struct clock *clock);

/* Keeps a time readable in each rule of `next`, if it was readable in `old`: a removed time must
 * not return. False if there is no memory. Call rules_sort_times after the last call. */
bool rules_keep_time(struct rules *next, const struct rules *old, int64_t time);
void rules_sort_times(struct rules *rules);

/* Whether any rule has a readable time in [from, end). */
bool rules_overlap(const struct rules *rules, int64_t from, int64_t end);
bool rules_have_same_times(const struct rules *a, const struct rules *b);

int rules_save(struct env *env, const struct rules *rules, vv_error *err);
int rules_load(struct env *env, struct rules **out, vv_error *err);

/* A rewind's rules must take effect together with its new root. They are staged under the id of
 * that root's catalog, and whoever opens the store by that root installs them before loading any.
 * Without `may_write`, installing fails with -ENODATA if any are staged. */
int rules_stage(struct env *env, const struct rules *rules, uint64_t catalog, vv_error *err);
int rules_install_staged(struct env *env, uint64_t catalog, bool may_write, vv_error *err);
