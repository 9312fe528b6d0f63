/* Erases a path from the present and from all history, in the main tree and in every branch. Paths
 * are as in fs/history/paths.h, and those that it reports of a branch as tree_get_mount_path gives
 * them. docs/reference/undo.md has the rules. It waits for any restore, undo or merge.
 *
 * A purge has five stages:
 * 1. purge.c removes the path from the present, through a plan (plan.h).
 * 2. purge_set.c reads history, to decide which inodes and names are erased and which stay.
 * 3. purge_report.c notes those inodes' content hashes, and purge_paths.c their other paths, while
 *    they can be read.
 * 4. purge_erase.c turns the decision into rows and columns, and has the store erase them.
 * 5. purge_report.c finds the paths that still hold some of what was purged. */
#pragma once

#include "fs/undo/plan.h"

enum purge_holder_kind {
    /* It was once at or below the purged path, and stays with all its history because it was moved
     * out or has a hard link. A directory stands for what it holds. */
    PURGE_SAME_FILE,
    PURGE_SAME_CONTENT, /* Another file, with a chunk or page that a purged one had. */
    PURGE_FORMER_PATH,  /* An erased inode had this path too, and others that had it stay. */
};

struct purge_holder {
    enum purge_holder_kind kind;
    const char *path;
    /* A time at which the path holds it. VARVE_PRESENT if it still does, or is a former path. */
    int64_t time;
};

/* A negative errno ends the report and is returned. The erasure is over by then. */
typedef int purge_visitor(void *context, const struct purge_holder *holder);

/* A path, present or past, that would lose something. A negative errno ends the run. */
typedef int purge_loss_visitor(void *context, const char *path, bool is_directory);

struct purge_request {
    const char *path;     /* It need not exist any more. The root is only emptied. */
    purge_visitor *visit; /* May be NULL. */
    void *context;
    struct undo_listener listener; /* It hears of every tree. */
    purge_loss_visitor *preview;   /* If it is set, this is a dry run, which changes nothing. */
    struct plan_delegate delegate; /* For the tree that is asked. */
};

struct purge_result {
    uint64_t inodes; /* Erased. If this and `names` are 0, no readable time showed the path. */
    uint64_t names;  /* In a dry run, the paths that were previewed. */
    uint64_t holders;
    /* What may still hold some of it, and has no path to report. */
    uint64_t open_deleted;    /* Files that are open, and whose names no readable time shows. */
    uint64_t open_erased;     /* Erased files whose pages the kernel keeps until they are closed. */
    uint64_t set_aside;       /* A repair's copies of damaged files. */
    uint64_t names_in_losses; /* Erased names that bound a range of rows which a repair gave up. */
    bool is_without_history;  /* The path is below a directory that keeps no history. */
};

/* When it returns 0, no file of the store has what was erased. After a failure or a crash, call it
 * again. Fills *out also when it fails. */
int purge_run(struct fs *fs, const struct purge_request *request, struct purge_result *out,
              vv_error *err);
