/* Which of the table's readable times each part of the tree has kept, by the policies of
 * directories and the ignore rules. Each instant follows the directories that an inode was in then.
 * docs/internals/filesystem.md has the definitions. One thread at a time. */
#pragma once

#include "base/vec.h"
#include "fs/history/branch_setup.h"
#include "fs/history/dir_links.h"

struct rule;
struct rules;

const struct period *period_around(const period_list *list, int64_t time); /* Or NULL. */

/* The first time from `time` on that is not in the list. */
int64_t moment_outside_from(const period_list *list, int64_t time);

/* The last readable time strictly before `time` that is not in the list, or 0. */
int64_t moment_outside_before(const struct rows *rows, const period_list *list, int64_t time);

/* What the lists of lost times make of those at which a directory was ignored. */
enum ignored_times {
    IGNORED_AS_FREEABLE, /* They are lost, unless they are pinned or too recent to tell. */
    IGNORED_AS_LOST,
    IGNORED_AS_KEPT,
};

/* The rules as they were when it was opened. Its fields are for this folder. */
struct retained {
    struct rules *rules; /* NULL if no directory has ever had a policy, or been ignored. */
    struct dir_links links;
    struct varve_pin *pin;
    VEC(const struct rule *) chain;
    enum ignored_times ignored;
    period_list setups;        /* Of a branch, if they could change an answer. */
    const period_list *spared; /* Or NULL. */
    uint64_t cached_dir;
    period_list cached_lost;
};

bool retained_has_rules(struct varve *db); /* As !retained_is_uniform, without opening. */

/* For questions about times up to `as_of`, which it pins; it may be VARVE_PRESENT. Close it even if
 * this fails. */
int retained_open(const struct rows *rows, int64_t as_of, struct retained *out, vv_error *err);

/* The same by other rules than the store's, such as those that thinning would give. It takes them
 * over. */
int retained_open_by(const struct rows *rows, struct rules *rules, int64_t as_of,
                     struct retained *out, vv_error *err);
void retained_close(struct retained *r);

/* The time that it has pinned, unless it is uniform. */
static inline int64_t retained_time(const struct retained *r) {
    return r->links.as_of;
}

/* If so, every question below is answered without reading: nothing is lost or ignored. */
static inline bool retained_is_uniform(const struct retained *r) {
    return !r->rules;
}

bool retained_is_uniform_at(const struct retained *r, int64_t time); /* Likewise, for one time. */

/* In some directory. */
bool retained_may_have_expired(const struct retained *r, int64_t time);
bool retained_may_have_ignored(const struct retained *r, int64_t time);

/* Whether an ignore rule is for that very directory at its time, which may be VARVE_PRESENT. */
bool retained_is_marked(struct varve *db, struct fs_ref dir);

/* A glob also matches itself, since a name such as "[id]" would not. */
bool ignore_glob_matches(const char *glob, const char *name);

enum retained_state { /* Best first. */
    RETAINED_KEPT,
    RETAINED_EXPIRED, /* Its policy or its quota has given the time up. Entering it is an error. */
    RETAINED_IGNORED, /* It, or a directory above it, was ignored. It shows as empty. */
};

/* Returns the state of what a directory held at its time. */
int retained_state_of(struct retained *r, struct fs_ref dir, vv_error *err);

/* The best state among the directories that held an inode at its time. */
int retained_state_of_file(struct retained *r, struct fs_ref file, vv_error *err);

/* Visits the globs of the ignore rules that are in force, oldest first. */
typedef int retained_glob_visitor(void *context, const char *glob, vv_error *err);
int retained_list_ignores(const struct retained *r, retained_glob_visitor *visit, void *context,
                          vv_error *err);

/* Returns whether the directory would have been ignored at its time by the rules of another. */
int retained_would_ignore(struct retained *r, struct fs_ref dir, int64_t rules_time, vv_error *err);

/* Returns whether, at its time, the directory was above one that has kept that time. */
int retained_leads_to_kept(struct retained *r, struct fs_ref dir, vv_error *err);

/* Gives the policy that holds in the directory at its time, and the directory that has it, which is
 * the root for the store's. */
int retained_policy_of(struct retained *r, struct fs_ref dir, struct varve_retention *out,
                       uint64_t *owner, vv_error *err);

bool retained_has_own_policy(const struct retained *r, uint64_t dir);

/* Returns whether giving the directory that policy, or with NULL none, would remove some time of
 * its past sooner. That depends on every place where it has been. */
int retained_would_shorten(struct retained *r, uint64_t dir, const struct varve_retention *policy,
                           vv_error *err);

/* For the two below. They start with IGNORED_AS_FREEABLE. */
void retained_count_ignored(struct retained *r, enum ignored_times how);

/* Leaves these times out of the lists below, as for freeing cells that a branch may show. Call it
 * before any of them. It borrows the list. */
static inline void retained_spare(struct retained *r, const period_list *times) {
    r->spared = times;
}

/* The times at which nobody can read what a directory held, or ever will, not even through a pin.
 * They only grow. *out is borrowed until the next call. */
int retained_lost_below(struct retained *r, uint64_t dir, const period_list **out, vv_error *err);

/* Likewise the times that every link of an inode has lost. The times before its first link and
 * after its last follow those. This replaces the content of *out. A directory's own row must stay
 * all the same, since it may be on the way to one that keeps more. */
int retained_lost_of_file(struct retained *r, uint64_t id, period_list *out, vv_error *err);

/* Visits each rule, by an id that lasts, with times that some directory may have lost to it; an
 * inherited one twice, by two ids. No inode has lost any other time. */
typedef int retained_rule_visitor(void *context, uint64_t rule, const period_list *lost,
                                  vv_error *err);
int retained_list_rules(struct retained *r, retained_rule_visitor *visit, void *context,
                        vv_error *err);
