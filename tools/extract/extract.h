/* Copies a file or a tree out of a store into a staging directory, with the caller's rights. It
 * follows no symlink, and its memory and descriptors do not grow with the tree's size. */
#pragma once

#include "tools/extract/content.h"
#include "tools/extract/kept_walk.h"
#include "tools/extract/staging.h"

/* What a copy may lack, because of its filesystem or of who makes it. */
enum copy_loss {
    LOSS_OWNER,
    LOSS_MODE,
    LOSS_TIME,
    LOSS_XATTRS,
    LOSS_LINKS,
    LOSS_PRIVILEGES,
};

enum {
    LOSS_KINDS = LOSS_PRIVILEGES + 1,
};

/* An inode, and the name that its copy has or is to get. */
struct extracted {
    int dir_fd;
    const char *name;
    struct fs_attr attr;
    bool is_unchanged; /* It has had this path and this state since `since`. */
};

/* Returns 1 if a right copy is there, and 0 if there is none or a wrong one. */
typedef int extraction_checker(void *context, const struct extracted *file, vv_error *err);

struct extraction {
    struct kept_walk source;     /* A present that changes meanwhile gives a mix of times. */
    const struct target *target; /* As for content_reader_new. */
    const struct staging *staging;
    bool touches;    /* Copies get the present time. */
    bool is_partial; /* What is damaged, or cannot be made, is left out with a notice. */
    bool is_exact;   /* A loss is a failure, and so is a disk that is nearly full. */
    /* No setuid bit, capability or device is copied. Whoever owns a store can put any in it. */
    bool drops_privileges;

    /* If set, an earlier copy is brought up to date. Directories are checked once they are done. */
    extraction_checker *check;
    void *context;
    int64_t since; /* A commit time, or 0. */

    /* The outcome. Start it zeroed. */
    struct amount amount;
    uint64_t changes; /* With `check`: how many files were not right. */
    uint64_t skipped;
    bool can_be_partial; /* `is_partial` would have got past the failure. */
    struct losses {
        uint64_t count;
        uint64_t last_item;
        struct shown_path first;
    } losses[LOSS_KINDS];

    /* Private. */
    int dir_fd;
    struct content_reader *reader;
};

/* Gives the copy `name` in the staging directory. It is not durable yet, unless it is one regular
 * file. Fails with -ECANCELED once interruption_has_come. */
int extraction_run(struct extraction *x, const struct fs_attr *top, const char *name,
                   const char *activity, vv_error *err);

/* Prints a notice for each kind of loss. */
void extraction_report_losses(const struct extraction *x);

/* Whether a store is another user's, who is not root, and so calls for `drops_privileges`. */
bool extraction_distrusts(const char *store);

/* Whether a copy should stop, for the sake of the disk's other users. */
bool disk_is_nearly_full(const struct statvfs *disk);

/* ---- For the files of this folder ---- */

int extraction_note_loss(struct extraction *x, enum copy_loss loss, vv_error *err);

/* Whether the errno says that this filesystem, or this user, cannot do such a thing. */
static inline bool extraction_is_refusal(int number) {
    return number == EPERM || number == EACCES || number == EINVAL || number == EOPNOTSUPP ||
           number == ENOSYS;
}

static inline struct fs_ref extraction_ref(const struct extraction *x,
                                           const struct extracted *file) {
    return (struct fs_ref){file->attr.id, x->source.as_of};
}

/* In files.c. Makes or keeps the copy of anything but a directory. */
int extraction_place_file(struct extraction *x, const struct extracted *file, vv_error *err);

/* Fails if the user has interrupted the command, or with `is_exact` if the disk is nearly full. */
int extraction_check_going(const struct extraction *x, vv_error *err);
