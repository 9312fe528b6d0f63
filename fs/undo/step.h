/* One atomic change to the present. It is made only if the name still leads to what the planner
 * saw. */
#pragma once

#include "fs/core/undo_ops.h"

struct user_rights;

enum step_kind {
    STEP_INSTALL,    /* A staged copy of a file or tree takes the name. */
    STEP_LINK,       /* A file that has a name already takes this one too. */
    STEP_REMOVE,     /* A file or an empty directory. */
    STEP_ATTRIBUTES, /* Mode, owner, xattrs and perhaps times are set in place. */
    STEP_MOVE,       /* A file or directory is renamed to the name, which is free. */
};

struct step {
    enum step_kind kind;
    const char *path; /* From the root. */
    uint32_t type;    /* The S_IFMT bits of what it is about. */
    uint64_t dir;     /* The directory that holds the name, or 0 if the path is the root's. */
    struct undo_expectation expected;

    uint64_t source;      /* The staged copy, or the inode to link or move. */
    const char *old_path; /* These two are where a move starts. */
    uint64_t old_dir;
    struct undo_attributes attributes;
    bool sets_times; /* To those of the attributes; or, in a move, the mtime to the present. */
    /* The staged copy has the owner of the file that it replaces, and stands for a write to that.
     */
    bool overwrites;
    const struct user_rights *user; /* The plan sets it. */

    /* For the planner's report. */
    uint64_t names_below; /* In a staged tree. */
    void *subject;
    bool is_incidental;
    bool goes_back_in_time;

    int outcome; /* Once it has been tried: 0, or an errno as in undo_ops.h or user_rights.h. */
};

/* These three borrow from the path. */
static inline const char *step_last_name(const char *path) {
    const char *const slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline struct fs_name step_name(const struct step *step) {
    return (struct fs_name){step->dir, step_last_name(step->path)};
}

static inline struct fs_name step_old_name(const struct step *step) {
    return (struct fs_name){step->old_dir, step_last_name(step->old_path)};
}

/* Whether it takes a name away from an inode. */
static inline bool step_unlinks(const struct step *step) {
    return step->kind != STEP_ATTRIBUTES && step->kind != STEP_MOVE && step->expected.attr.id != 0;
}

/* Makes the change if its user may, and sets the outcome. Tells the kernel nothing. */
void step_take(struct fs *fs, struct step *step);
