/* Checks and repairs a whole store: first its files, and then the filesystem in them, with its
 * branches, now and in the retained past. docs/reference/fsck.md says what is checked and how each
 * thing is repaired.
 *
 * Each call returns an fsck_outcome, or a negative errno if it could not finish. */
#pragma once

#include "base/env/env.h"

enum fsck_outcome { /* The exit status of fsck. */
    FSCK_CLEAN = 0, /* Nothing was found but known losses. */
    FSCK_REPAIRED = 1,
    FSCK_DAMAGED = 4,
};

enum fsck_kind {
    FSCK_STORE_FILE, /* One is damaged or missing, which by itself costs no data. */
    FSCK_LOST_CELLS,
    FSCK_LOST_BLOB,
    FSCK_LOST_COMMITS, /* Nothing tells which paths they changed. */
    FSCK_UNCHECKED,    /* Damage that is reported too keeps these inodes from being read. */
    FSCK_HEADER,
    FSCK_COUNTER,
    FSCK_MALFORMED,
    FSCK_ENTRY, /* Its inode is missing, or has no link back to it. */
    FSCK_LINK,  /* It has no entry. */
    FSCK_TYPE,
    FSCK_ATTRIBUTES,
    FSCK_LINK_COUNT,
    FSCK_DIRECTORY, /* Its size or its parent. */
    FSCK_CONTENT,
    FSCK_XATTRS,
    FSCK_ORPHAN,
    FSCK_UNREACHABLE,
    FSCK_CYCLE,
    FSCK_VIEWS,
    FSCK_ACTORS,
    FSCK_FALSE_LOSS, /* An earlier repair made reads of sound history fail. */
    FSCK_MOVED,      /* By a repair, to lost+found; its path is the new one. */
    FSCK_PAST,       /* The tree was inconsistent until a repair. */
};

/* For programs: "store-file", "lost-cells", ... */
const char *fsck_kind_name(enum fsck_kind kind);

enum fsck_state {
    FSCK_FOUND,  /* And left as it is. */
    FSCK_FIXED,  /* By this repair, as far as it can be; the message says how. */
    FSCK_KNOWN,  /* A loss that an earlier repair recorded. */
    FSCK_UNSURE, /* Writers changed it meanwhile. It does not count towards the outcome. */
};

/* From `from` up to, and without, `until`, which is VARVE_FOREVER if the present is among them.
 * Both are 0 if no time is affected. */
struct fsck_times {
    int64_t from;
    int64_t until;
};

/* Its strings may hold any bytes but NUL. */
struct fsck_finding {
    enum fsck_kind kind;
    enum fsck_state state;
    const char *message;
    const char *file;  /* In the store. NULL for a finding about the filesystem. */
    const char *table; /* NULL unless cells or a blob of one table are lost. */
    uint64_t inode;    /* Or 0. */
    struct fsck_times times;
    int64_t newest;     /* Of a loss: nothing committed after this is lost. May be VARVE_FOREVER. */
    const char *branch; /* NULL unless it is about one. The message names it too. */
};

/* What these get is borrowed for the call. A negative result ends the work and is returned. */
struct fsck_listener {
    void *context;
    int (*on_finding)(void *context, const struct fsck_finding *finding, vv_error *err);
    /* Follows a finding, for each path that it may affect, deleted ones too. A path starts with
     * "/", or with "<inode N>" where the names above are lost; in a branch, after
     * "/.varve/branches/NAME". May be NULL. */
    int (*on_path)(void *context, const char *path, struct fsck_times times, vv_error *err);
};

/* Changes nothing, and may run beside writers; collection and purges wait for it. Buffered writes
 * are not seen. */
int fsck_run_online(struct varve *db, const struct fsck_listener *listener, vv_error *err);

/* Changes nothing. Opens the store read-only and does the same; if damage keeps it from opening,
 * reports what a repair would find in its structure, without paths. */
int fsck_run_offline(struct env *env, vv_slice secret, const struct fsck_listener *listener,
                     vv_error *err);

/* Repairs a store that is not open, from `replica` too unless that is NULL, and checks it again.
 * Leaves a clean store untouched. If it is interrupted, run it again. */
int fsck_run_repair(struct env *env, vv_slice secret, struct env *replica,
                    const struct fsck_listener *listener, vv_error *err);
