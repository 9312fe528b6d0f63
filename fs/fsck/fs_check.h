/* Checks and repairs a whole store: its files, and the filesystem in them, now and in the retained
 * past. docs/reference/fsck.md says what is checked and how each thing is mended.
 *
 * Each call returns a check_outcome, or a negative errno if it could not finish. */
#ifndef VARVE_FS_FSCK_FS_CHECK_H
#define VARVE_FS_FSCK_FS_CHECK_H

#include "base/env/env.h"

enum check_outcome { /* The exit status of fsck. */
    CHECK_CLEAN = 0, /* Nothing was found but known losses. */
    CHECK_REPAIRED = 1,
    CHECK_DAMAGED = 4,
};

enum check_kind {
    CHECK_STORE_FILE, /* One is damaged or missing, which by itself costs no data. */
    CHECK_LOST_CELLS,
    CHECK_LOST_BLOB,
    CHECK_LOST_COMMITS, /* Nothing tells which paths they changed. */
    CHECK_UNCHECKED,    /* Damage that is reported too keeps these inodes from being read. */
    CHECK_HEADER,
    CHECK_COUNTER,
    CHECK_MALFORMED,
    CHECK_ENTRY, /* Its inode is missing, or has no link back to it. */
    CHECK_LINK,  /* It has no entry. */
    CHECK_TYPE,
    CHECK_ATTRIBUTES,
    CHECK_LINK_COUNT,
    CHECK_DIRECTORY, /* Its size or its parent. */
    CHECK_CONTENT,
    CHECK_XATTRS,
    CHECK_ORPHAN,
    CHECK_UNREACHABLE,
    CHECK_CYCLE,
    CHECK_VIEWS,
    CHECK_FALSE_LOSS, /* An earlier repair made reads of sound history fail. */
    CHECK_MOVED,      /* By a repair, to lost+found; its path is the new one. */
    CHECK_PAST,       /* The tree was inconsistent until a repair. */
};

/* For programs: "store-file", "lost-cells", ... */
const char *check_kind_name(enum check_kind kind);

enum check_state {
    CHECK_FOUND,  /* And left as it is. */
    CHECK_MENDED, /* By this repair, as far as it can be; the message says how. */
    CHECK_KNOWN,  /* A loss that an earlier repair recorded. */
    CHECK_UNSURE, /* Writers changed it meanwhile. It does not count towards the outcome. */
};

/* From `from` up to, and without, `until`, which is VARVE_FOREVER if the present is among them.
 * Both are 0 if no time is affected. */
struct check_times {
    int64_t from;
    int64_t until;
};

/* Its strings may hold any bytes but NUL. */
struct check_finding {
    enum check_kind kind;
    enum check_state state;
    const char *message;
    const char *file;  /* In the store. NULL for a finding about the filesystem. */
    const char *table; /* NULL unless cells or a blob of one table are lost. */
    uint64_t inode;    /* Or 0. */
    struct check_times times;
    int64_t newest; /* Of a loss: nothing committed after this is lost. May be VARVE_FOREVER. */
};

/* What these get is borrowed for the call. A negative result ends the work and is returned. */
struct check_report {
    void *context;
    int (*on_finding)(void *context, const struct check_finding *finding, vv_error *err);
    /* Follows a finding, for each path that it may affect, deleted ones too. A path starts with
     * "/", or with "<inode N>" where the names above are lost. May be NULL. */
    int (*on_path)(void *context, const char *path, struct check_times times, vv_error *err);
};

/* Changes nothing, and may run beside writers; collection and purges wait for it. Gathered writes
 * are not seen. */
int check_open_store(struct varve *db, const struct check_report *report, vv_error *err);

/* Changes nothing. Opens the store read-only and does the same; if damage keeps it from opening,
 * reports what a repair would find in its structure, without paths. */
int check_closed_store(struct env *env, vv_slice secret, const struct check_report *report,
                       vv_error *err);

/* Mends a store that is not open, from `replica` too unless that is NULL, and checks it again.
 * Leaves a clean store untouched. If it is interrupted, run it again. */
int check_repair(struct env *env, vv_slice secret, struct env *replica,
                 const struct check_report *report, vv_error *err);

#endif
