/* The changes that an undo is to revert, and which side of that choice any change is on. */
#pragma once

#include "fs/history/timeline.h"
#include "fs/history/who_window.h"

enum author {
    BY_OTHER,
    BY_CHOSEN,
    BY_EITHER, /* Retention has run changes together, and chosen ones may be among them. */
};

struct choice {
    const struct rows *rows;
    struct who_window window;
    struct moment present;
    struct moment horizon; /* The first readable time that has all the chosen changes. */
    bool may_lack_changes; /* Retention may have left no trace of some. */
    bool has_seen_after_exit;
    bool has_seen_ignored; /* A chosen change in an ignored directory. */

    /* Private. */
    struct retained retained;
    bool names_actors;
    bool has_kept_ends; /* It is an undo, whose snapshots show the tree before and after it. */
    struct period span; /* Every chosen change lies in it. Its ends need not be readable. */
};

/* Pins the present. Start `out` zeroed, and close it whatever the outcome. */
int choice_open(const struct rows *rows, const struct who *who, struct choice *out, vv_error *err);
/* Likewise, but takes a readable time for the present. */
int choice_open_at(const struct rows *rows, const struct who *who, int64_t present,
                   struct choice *out, vv_error *err);
void choice_close(struct choice *choice);

/* Returns the author of a step, or an error. */
int choice_judge(struct choice *choice, const struct timeline_step *step, vv_error *err);

/* Returns whether the step was taken in ignored directories alone, and if so notes that. */
int choice_is_ignored(struct choice *choice, const struct timeline_step *step, vv_error *err);

/* Likewise for a directory at present. */
int choice_is_ignored_now(struct choice *choice, uint64_t dir, vv_error *err);

/* Returns whether the policies of the inode's directories have kept some time of the period. */
int choice_has_kept(struct choice *choice, uint64_t id, struct period period, vv_error *err);

enum missing_name {
    MISSING_NONE,
    MISSING_PURGED,
    MISSING_EXPIRED, /* The directory has given up every time that showed it. */
};

/* Returns whether, and why, a name that a chosen change made or removed in a directory is gone. */
int choice_find_missing_name(struct choice *choice, uint64_t dir, vv_error *err);

/* The period of history that an undo looks at. */
static inline struct period choice_period(const struct choice *choice) {
    return (struct period){VV_MAX(choice->window.start.time, ALL_TIME.from), VARVE_FOREVER};
}
