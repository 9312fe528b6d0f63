/* The three-way engine. Its caller says, for each name that may have to change, what we have and
 * what they changed. The engine decides whether to keep the present, take a version, merge text or
 * report a conflict; checks that the outcome is a tree; and applies it as a plan. It does not know
 * how the two sides were chosen. Their side is the tree that it changes. Ours, with the bases, is
 * in that tree's past or in another tree.
 *
 * Its memory grows with the directories concerned, the conflicts, the files that have several names
 * and the renames that wait for each other. All else goes through a sorter. One thread makes every
 * call, between undo_ops_begin and undo_ops_end.
 *
 * A directory is known by a key: the id that it has now or, if it has gone, had last. In a place,
 * `dir` is such a key, or 0 for nowhere. */
#pragma once

#include "fs/history/diff.h"
#include "fs/undo/merge_file.h"
#include "fs/undo/plan.h"

/* A rename that must make way for another, as in a swap, passes through a name that starts so. */
#define MERGE_PARKING_PREFIX ".varve-moving-"

struct place_change {
    struct fs_name base;
    struct fs_name theirs;
};

struct place_merge {
    struct fs_name ours;
    const struct place_change *changes;
    size_t change_count;
};

/* One name of a file, or one directory. */
struct merge_entry {
    uint64_t directory; /* Its key, or 0 if it is a file. */
    struct fs_name place;
    struct fs_attr present; /* What is at that place now. Its id is 0 if the place is nowhere. */

    struct place_merge places;
    struct file_merge file;
    /* Unless 0, the inode that it stands for. Entries that agree in this become hard links. */
    uint64_t linked;

    /* Where it was last. A directory that has gone comes back there, as this version, if something
     * belongs in it; unless the version's id is 0. */
    struct fs_name last_place;
    struct inode_version last;

    /* The last name that a change to be taken back gave it, and when; or a time of 0. Its directory
     * is the inode of that time, and no key. */
    struct fs_name given;
    int64_t given_time;

    enum conflict conflict; /* One that the caller has found. */
    struct fs_ref our_side; /* What a user who prefers our side of a conflict should get. */
    int64_t agreed;         /* Unless 0, the time of our tree that have_changed is to start from. */

    enum conflict veto; /* The conflict that it has if it would change anything. */
    bool is_forced;     /* Our side wins where the two conflict in place, content or attributes. */
    bool is_waived;     /* Their side wins: a conflict leaves it out, but does not count as one. */
};

/* What merge_add has made of an entry. */
struct merge_decision {
    uint64_t serial;      /* 0 if nothing needs to change. */
    struct fs_name place; /* Where it belongs. The name is one of the entry's. */
};

/* Its paths differ if something on the way has been renamed. */
struct merge_conflict {
    enum conflict kind;
    const char *path; /* Where it will be once the merge is over. */
    bool is_directory;
    const char *destination; /* Where a restore is to put either side. */
    /* Our side is this path at this time, unless the time is 0. */
    const char *our_path;
    int64_t our_time;
    bool is_ours_removal;   /* With a time of 0: removing the destination gives our side. */
    const char *their_path; /* Their side is this path at merge_options.present. */
};

struct merge_options {
    struct fs *fs;
    const struct rows *our_rows; /* As in file_merge, and the same in every entry. */
    int64_t present;             /* Pinned. Whatever changes later is left alone. */
    const char *const *paths;    /* If there are any, only what is or belongs below them changes. */
    size_t path_count;
    bool is_partial;                /* The plan will be applied whatever the conflicts. */
    const struct user_rights *user; /* Only without `our_rows`. */
    bool is_users_own;              /* The changes to be taken back are all that user's. */

    /* Returns whether the directory holds that name, or did before it went. */
    int (*has_held)(void *context, struct fs_name name, vv_error *err);
    /* Returns whether they have, after that time, changed what is at a name or, if that is NULL,
     * anything below its directory. */
    int (*have_changed)(void *context, struct fs_name name, int64_t since, vv_error *err);
    /* With `our_rows`: gives our directory for a key. Its id is 0 if we have none. */
    struct fs_ref (*find_ours)(void *context, uint64_t key);
    void *context;
};

enum merge_action {
    MERGE_CREATED,
    MERGE_REMOVED,
    MERGE_MOVED,
    MERGE_REPLACED,
    MERGE_ATTRIBUTES,
    MERGE_SKIPPED, /* Another program got there first. */
    MERGE_ACTIONS,
};

/* A negative result from any of these ends the call that made it. */
struct merge_listener {
    int (*conflict)(void *context, const struct merge_conflict *conflict);
    diff_visitor *planned;
    int (*notice)(void *context, const char *path, const char *text);
    void (*progress)(void *context, uint64_t names);
    void *context;
};

struct merge_summary {
    uint64_t conflicts;
    uint64_t done; /* Entries that merge_add has kept, and that have turned out to need nothing. */
    uint64_t changes; /* Names that the plan changes, given that it leaves out the conflicts. */
};

struct merge;

int merge_open(const struct merge_options *options, struct merge **out, vv_error *err);
void merge_close(struct merge *merge); /* Accepts NULL. */

/* Copies the entry. `out` may be NULL. */
int merge_add(struct merge *merge, const struct merge_entry *entry, struct merge_decision *out,
              vv_error *err);

/* Adds a conflict about something in a directory that cannot be named. */
int merge_add_conflict(struct merge *merge, uint64_t dir, enum conflict kind, vv_error *err);

/* After the last entry. Changes nothing, and adds to `obstacles`. */
int merge_plan(struct merge *merge, struct obstacles *obstacles, struct merge_summary *out,
               vv_error *err);

/* Whether the plan leaves that entry out for a conflict: its own, its directory's or its unit's. */
bool merge_leaves_out(const struct merge *merge, uint64_t serial);

/* Whether their side is as that entry wants it without the plan. */
bool merge_is_done(const struct merge *merge, uint64_t serial);

/* The id of the directory with that key, or 0 if there is none. One that the plan makes has it only
 * once that has been applied. */
uint64_t merge_directory_id(const struct merge *merge, uint64_t key);

/* After merge_plan, at most once each. The report has the plan if asked to, and then the conflicts,
 * in order of path. */
int merge_report(struct merge *merge, bool with_plan, const struct merge_listener *listener,
                 vv_error *err);

struct merge_applying {
    struct plan_options plan; /* Without `conclude` and `user`. */
    bool is_forced;
    const struct merge_listener *listener;
};

/* Adds to `counts`, also when it fails part way. */
int merge_apply(struct merge *merge, const struct merge_applying *how,
                uint64_t counts[static MERGE_ACTIONS], vv_error *err);
