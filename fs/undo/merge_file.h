/* The three-way merge of one file or directory, apart from its name. Its content, mode, owner,
 * group and each extended attribute merge separately, and times do not count. */
#pragma once

#include "fs/history/compare.h"

enum conflict {
    CONFLICT_NONE,
    CONFLICT_LINES,      /* Both sides changed the same or adjacent lines. */
    CONFLICT_CONTENT,    /* Both changed something that cannot be merged by lines. */
    CONFLICT_ATTRIBUTE,  /* Both changed the same attribute. */
    CONFLICT_DELETED,    /* They deleted what we changed. */
    CONFLICT_CHANGED,    /* They changed what we do not have. */
    CONFLICT_MOVED,      /* Both moved it, to different places. */
    CONFLICT_NAME_TAKEN, /* Something else has its name. */
    CONFLICT_NO_PARENT,  /* Its directory has gone. */
    CONFLICT_LOOP,       /* It would be inside itself. */
    CONFLICT_UNIT,       /* A repository or database that cannot be taken whole. */
    CONFLICT_MEANWHILE,  /* Another program got to it while the plan was being applied. */
    CONFLICT_THINNED,    /* These four are about a state that is needed but lost. */
    CONFLICT_PURGED,
    CONFLICT_DISCARDED,
    CONFLICT_DAMAGED,
    CONFLICT_DENIED,  /* Whoever made our change would not be allowed to make it here. */
    CONFLICT_IGNORED, /* It is in a directory without history, so the change could not be undone. */
    CONFLICT_HIDDEN,  /* It is the user's own change, but they may not learn where it is now. */
    CONFLICT_KINDS,
};

/* Whether our side can be made to win. */
static inline bool conflict_can_be_forced(enum conflict kind) {
    return kind <= CONFLICT_NAME_TAKEN || kind == CONFLICT_UNIT;
}

/* They changed `base` into `theirs`. Here and below, an id of 0 stands for no file. */
struct file_change {
    struct fs_ref base;
    struct fs_ref theirs;
};

/* What to merge: our version, and their changes, oldest first. */
struct file_merge {
    struct inode_version ours;
    const struct file_change *changes;
    size_t change_count;
    bool is_git_index; /* Two that stage the same files then count as equal. */
    /* The tree that has our version and the bases, unless that is the one that has theirs. */
    const struct rows *our_rows;
};

/* Start it zeroed. It can be used for one merge after another. */
struct merged_file {
    struct inode_version version; /* With the merged mode and owner. */
    const struct rows *our_rows;  /* As in file_merge, if the version is there; else NULL. */
    bool has_text;                /* Else the content is the version's. */
    bool has_xattrs;              /* Else these are, and so are its mode and owner. */
    struct buf text;
    struct buf xattrs;   /* As in xattr_list.h. */
    int64_t last_agreed; /* The time of their last version that it equalled, or else of ours. */
};

/* The tree that has the file's version, given the one that has theirs. */
static inline const struct rows *merged_file_rows(const struct rows *rows,
                                                  const struct merged_file *file) {
    return file->our_rows ? file->our_rows : rows;
}

void merged_file_free(struct merged_file *file);

/* Returns a conflict, CONFLICT_NONE, or an error. */
int merge_file(const struct rows *rows, const struct file_merge *merge, struct merged_file *out,
               vv_error *err);

/* Leaves history on or off as it is in `present`, which may be no directory. A directory that holds
 * anything cannot switch. */
int merged_file_keep_history_mark(const struct rows *rows, struct merged_file *file,
                                  const struct fs_attr *present, vv_error *err);

enum file_difference {
    DIFFERS_IN_CONTENT = 1 << 0, /* Or only one of them exists. */
    DIFFERS_IN_ATTRIBUTES = 1 << 1,
};

/* Returns the file_differences between the two, or an error. */
int merged_file_compare(const struct rows *rows, const struct merged_file *a,
                        const struct merged_file *b, bool is_git_index, vv_error *err);
