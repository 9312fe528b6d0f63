/* Each retention policy, with the times that it has left readable. A list of rules never changes
 * once other threads can see it. Handles are reference-counted. */
#pragma once

#include <stdatomic.h>

#include "base/env/env.h"
#include "base/macros.h"
#include "region/catalog/history_lock.h"
#include "region/cell/readable_times.h"

enum {
    RULE_OF_STORE = 0 /* As a table's id, and as that rule's place in the list. */
};

/* The rules of tree_rules.h have ids above those of tables. This one is for all ignored
 * directories, and keeps only what is pinned. A directory's is its inode's id further on. */
#define RULE_OF_IGNORED (UINT64_C(1) << 32)

/* Nothing else tells which past times still have all their cells, so the rules are stored twice,
 * under these ids. */
enum {
    RULES_MAIN = 1,
    RULES_SPARE = 2,
};

/* Whether no age is negative. */
static inline bool policy_is_valid(const struct varve_retention *policy) {
    return (policy->all_ns | policy->hourly_ns | policy->daily_ns | policy->weekly_ns |
            policy->monthly_ns) >= 0;
}

/* The age of the oldest time that any tier but `all` keeps. */
static inline int64_t policy_thinned_reach_ns(const struct varve_retention *policy) {
    const int64_t calendar_ns = VV_MAX(policy->weekly_ns, policy->monthly_ns);
    const int64_t finer_ns = VV_MAX(policy->hourly_ns, policy->daily_ns);
    return VV_MAX(calendar_ns, finer_ns);
}

struct rule {
    uint64_t id;
    struct varve_retention policy;
    struct readable readable;
    struct history_lock lock;

    /* The rest is only for a directory. If its rule is inherited, it also has the times that the
     * directory above it keeps. Its own policy is then all:0, so that it holds on to snapshots,
     * pins and locked times, which that other directory may never have had. */
    bool is_inherited;
    int64_t evicted_before; /* Earlier times go, whatever any policy says. */
    time_list lost;         /* Bounds of what was gone before the rule was made. */
};

static inline uint64_t rule_id_of_directory(uint64_t directory) {
    return RULE_OF_IGNORED + directory;
}

/* 0 if it is another kind of rule. */
static inline uint64_t rule_directory(const struct rule *rule) {
    return rule->id > RULE_OF_IGNORED ? rule->id - RULE_OF_IGNORED : 0;
}

/* Whether the rule's policy is one that somebody has chosen. */
static inline bool rule_has_policy(const struct rule *rule) {
    return rule->id != RULE_OF_IGNORED && !rule->is_inherited;
}

/* Directories whose names match the glob keep no history in that time. */
struct ignore_rule {
    char glob[VARVE_MAX_NAME + 1];
    uint64_t directory; /* If the glob is empty, the one directory that is meant. */
    int64_t from;
    int64_t until; /* Excluded. VARVE_FOREVER while it is in force. */
};

struct rules {
    _Atomic uint32_t holders;
    VEC(struct rule) list; /* In order of id. */
    uint32_t tree_table;   /* The filesystem's, once it has rules of tree_rules.h; else 0. */
    VEC(struct ignore_rule) ignores;
};

/* The default policy alone, with every time from `created` on. NULL if there is no memory. */
struct rules *rules_new(int64_t created);
struct rules *rules_copy(const struct rules *rules); /* Likewise. */
struct rules *rules_hold(struct rules *rules);
void rules_release(struct rules *rules); /* Accepts NULL. */

/* The table's own rule, or else the store's. */
const struct rule *rules_for(const struct rules *rules, uint64_t table);

/* The same, for the table's policy and lock. The filesystem's has only times of its own. */
const struct rule *rules_policy_for(const struct rules *rules, uint32_t table);

struct rule *rules_find(const struct rules *rules, uint64_t id); /* Or NULL. */

/* Copies the rule, whose id must be new, with its times. False if there is no memory. */
bool rules_add(struct rules *rules, struct rule rule);
void rules_remove(struct rules *rules, uint64_t id); /* If it is there. */

/* Changes a copy of the rules, which is stored if it returns 1. `now` is the store's time. */
typedef int rules_editor(void *context, struct rules *rules, int64_t now, vv_error *err);

/* The age up to which the table's history is locked now, by its own rule or by the store's. */
int64_t rules_locked_ns(const struct rules *rules, uint64_t table, struct clock *clock);

/* Whether storing them needs FEATURE_HISTORY_LOCK. */
bool rules_have_locks(const struct rules *rules);

bool rules_have_calendar_tiers(const struct rules *rules); /* And FEATURE_CALENDAR_TIERS. */

struct policy_change {
    uint32_t table;
    struct varve_retention policy;
    int64_t lock_ns; /* Or HISTORY_LOCK_UNCHANGED. */
};

/* A copy with the change made, in which the table has a rule of its own. NULL if there is no
 * memory. */
struct rules *rules_changed(const struct rules *rules, const struct policy_change *change,
                            struct clock *clock);

/* Keeps a time readable in each rule of `next`, if it was readable in `old`: a removed time must
 * not return. False if there is no memory. Call rules_sort_times after the last call. */
bool rules_keep_time(struct rules *next, const struct rules *old, int64_t time);
bool rule_keep_time(struct rule *next, const struct rules *old, int64_t time); /* In one rule. */
void rules_sort_times(struct rules *rules);

/* Whether any rule has a readable time in [from, end). */
bool rules_overlap(const struct rules *rules, int64_t from, int64_t end);
bool rules_have_same_times(const struct rules *a, const struct rules *b);

/* As in a retention file. */
void rules_encode(const struct rules *rules, struct buf *out);
int rules_decode(vv_slice bytes, struct rules **out, vv_error *err);

int rules_save(struct env *env, const struct rules *rules, vv_error *err);
int rules_load(struct env *env, struct rules **out, vv_error *err);

/* A rewind's rules must take effect together with its new root. They are staged under the id of
 * that root's catalog, and whoever opens the store by that root installs them before loading any.
 * Without `may_write`, installing fails with -ENODATA if any are staged. */
int rules_stage(struct env *env, const struct rules *rules, uint64_t catalog, vv_error *err);
int rules_install_staged(struct env *env, uint64_t catalog, bool may_write, vv_error *err);
