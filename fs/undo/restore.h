/* Makes paths as they were at a past time. Paths are as in fs/history/paths.h, and
 * docs/reference/undo.md has the rules. One undo, restore or purge runs at a time. */
#pragma once

#include "fs/undo/plan.h"

enum restore_action_kind {
    RESTORE_CREATED,
    RESTORE_REMOVED,
    RESTORE_REPLACED,   /* By a new file, or by a link to one that is restored. */
    RESTORE_ATTRIBUTES, /* Mode, owner, times or xattrs, in place. */
    RESTORE_SKIPPED,    /* It stays different from what it was. */
};

enum {
    RESTORE_ACTION_KINDS = RESTORE_SKIPPED + 1
};

struct restore_action {
    enum restore_action_kind kind;
    const char *path;   /* At or below the destination. */
    uint32_t type;      /* The S_IFMT bits. */
    const char *reason; /* Why it was skipped, else NULL. */
};

/* Hears of each action when it is planned, and again if it then has to be skipped. A negative errno
 * cancels the restore, which returns it. */
typedef int restore_visitor(void *context, const struct restore_action *action);

struct restore_request {
    const char *path;
    int64_t time;
    const char *to; /* NULL for in place. Its parent must exist. */

    /* Further paths, if it is in place. None of them all may be within another. */
    const char *const *more_paths;
    size_t more_path_count;
    /* Unless NULL, gets a length for `path` or `to`, and for each further path. Restoring that much
     * of each to the undo time undoes it. That is all of one unless its parents were made. */
    uint32_t *undo_path_lens;

    const char *const *excludes; /* Globs, from the directory that holds all the paths on. */
    size_t exclude_count;
    /* For each glob, the pattern that the user typed; or NULL. A pattern that can be read in
     * several ways gives consecutive globs. */
    const char *const *exclude_texts;
    bool *excludes_for_undo; /* Unless NULL, gets whether each matches anything at the undo time. */

    const char *const *mount_points; /* As in obstacles.h. */
    size_t mount_point_count;

    /* Unless NULL, a directory that has given the time up is restored to the last that it has kept
     * before, and this hears of that as `visit` does. One that has none is skipped. */
    int (*take_nearest)(void *context, const char *path, int64_t time);

    const struct user_rights *user; /* What they may not do is skipped. */
    bool is_dry_run;
    bool is_forced;         /* Files that are open for writing do not stop it. */
    bool touches;           /* Files that are made get the present time, and others keep theirs. */
    const char *undo_name;  /* Unless NULL, a snapshot of this name keeps the undo time. */
    restore_visitor *visit; /* May be NULL. */
    /* Reports the obstacles, if there are any: before any change, or at the end of a dry run. May
     * be NULL. */
    int (*obstructed)(void *context, const struct obstacles *obstacles);
    void *context;
    struct undo_listener listener;
    struct plan_delegate delegate;
};

/* The error that says that the user lacked the right to some of it, and nothing else is wrong. */
#define RESTORE_DENIED (-ENOTUNIQ)

struct restore_result {
    int64_t undo_time;
    uint64_t denied;                       /* Of those skipped, how many for lack of a right. */
    uint64_t counts[RESTORE_ACTION_KINDS]; /* Of what was done, or in a dry run would be. */
    bool may_mislead_make; /* What was built from the present may now look up to date. */
};

/* Durable when it returns. Fills *out also when it fails, which may be part way. In place, a path
 * that did not exist then is removed.
 *   -EACCES   the user may not search a path, or make or copy its top; nothing has changed
 *   -EDQUOT   a quota has no room for the user's copy
 *   -ERANGE   the time is not readable, or a directory has given it up; nothing has changed
 *   -ENOENT   there is nothing to restore or remove, or `to` has no parent. Of several
 *             paths, it is enough for each to have existed at some time
 *   -ENODATA  it needs content that a purge of history has discarded, and has changed nothing
 *   -EXDEV    the path or the destination is below a directory that keeps no history
 *   -EISDIR   `to` is a directory and the path was none; -ENOTDIR, the reverse
 *   -EINVAL   `to` holds the path, or a pattern to exclude matches nothing
 *   -ETXTBSY  it would replace or remove a file that is open for writing
 *   -EBUSY    it would replace or remove a mount point; or it had to skip either kind, which
 *             came to be one while it ran */
int restore_run(struct fs *fs, const struct restore_request *request, struct restore_result *out,
                vv_error *err);

bool restore_has_changed(const struct restore_result *result);
