/* One atomic change to the present. It is made only if the name still leads to what the planner
 * saw. */
#pragma once

#include "fs/core/undo_ops.h"

enum step_kind {
    STEP_INSTALL,    /* A staged copy of a file or tree takes the name. */
    STEP_LINK,       /* A file that has a name already takes this one too. */
    STEP_REMOVE,     /* A file or an empty directory. */
    STEP_ATTRIBUTES, /* Mode, owner, xattrs and perhaps times are set in place. */
};

struct step {
    enum step_kind kind;
    const char *path; /* From the root. */
    uint32_t type;    /* The S_IFMT bits of what it is about. */
    uint64_t dir;     /* The directory that holds the name, or 0 if the path is the root's. */
    struct undo_expectation expected;

    /* The staged copy, the file to link, or the inode of the past whose attributes are wanted. */
    struct fs_ref source;
    bool sets_times;

    /* For the planner's report. */
    uint64_t names_below; /* In a staged tree. */
    bool is_incidental;
    bool goes_back_in_time;

    int outcome; /* Once it has been tried: 0, or an errno as in undo_ops.h. */
};

/* Borrows from the path. */
static inline struct fs_name step_name(const struct step *step) {
    const char *const slash = strrchr(step->path, '/');
    return (struct fs_name){step->dir, slash ? slash + 1 : step->path};
}

/* Whether it takes a name away from an inode. */
static inline bool step_unlinks(const struct step *step) {
    return step->kind != STEP_ATTRIBUTES && step->expected.attr.id != 0;
}

/* Makes the change, and sets the outcome. Tells the kernel nothing. */
static inline void step_take(struct fs *fs, struct step *step) {
    if (step->kind == STEP_REMOVE)
        step->outcome = undo_ops_remove(fs, step_name(step), &step->expected);
    else if (step->kind == STEP_ATTRIBUTES)
        step->outcome =
            undo_ops_set_attributes(fs, &step->expected, step->source, step->sets_times);
    else
        step->outcome =
            undo_ops_install(fs, step_name(step), &step->expected, step->source.id,
                             step->kind == STEP_LINK ? UNDO_SOURCE_LINK : UNDO_SOURCE_STAGED);
}
