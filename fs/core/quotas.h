/* Enforces the quotas of directories. docs/internals/filesystem.md says how, and
 * docs/internals/locking.md has the lock order. Errors are as in fs.h. */
#pragma once

#include "fs/core/quota_rows.h"

struct change;
struct inode;
struct quotas;

struct quotas *quotas_new(void);    /* NULL if there is no memory. */
void quotas_free(struct quotas *q); /* Accepts NULL. */

/* ---- Setting them ---- */

/* Quotas that cannot be read are logged and not enforced, so that the files stay within reach. */
void quotas_load(struct fs *fs);

/* Stores the limits, which hold from then on in each tree that has the directory. */
int quotas_set(struct fs *fs, const struct quota_limits *limits, vv_error *err);

/* What a change adds to history. A directory whose history is full still takes changes of metadata,
 * such as the chmod before an rm, until those alone would fill it. */
enum history_growth {
    GROWS_CONTENT,
    GROWS_METADATA,
    GROWTH_KINDS,
};

enum {
    QUOTA_CELL_BYTES = 32 /* What each old cell counts in history, besides its content. */
};

/* How many more cells a symlink's target counts as, and a name, which is stored in its entry and in
 * its link. Otherwise long ones could fill the disk. */
static inline uint64_t quota_cells_of_target(uint64_t len) {
    return len / QUOTA_CELL_BYTES;
}

static inline uint64_t quota_cells_of_name(const char *name) {
    return 2 * strlen(name) / QUOTA_CELL_BYTES;
}

struct history_meter {
    /* Gives a directory's history, all of it and the metadata alone, after thinning it if it is
     * over the limit. It is called with no lock of the filesystem held. *memory starts as NULL, and
     * is kept for the next call about the same quota. */
    int (*measure)(struct fs *fs, const struct quota_limits *limits, void **memory,
                   uint64_t bytes[static GROWTH_KINDS], vv_error *err);
    void (*free_memory)(void *memory);
};

/* The limits on history hold only once there is a meter. Call it before any change. */
void quotas_set_meter(struct fs *fs, const struct history_meter *meter);

/* History may have been freed, so a writer who was refused has it measured again. */
void quotas_forget_refusals(struct fs *fs);

/* Lowers the figures to those of the tightest quota over the inode, if there is any. */
void quotas_limit_space(struct fs *fs, uint64_t id, struct statvfs *space);

/* ---- Before a change ---- */

/* With no lock held, since it may count or thin a whole tree. -EDQUOT if the history is full where
 * the inode is. Even then it has prepared the checks below. */
int quotas_admit(struct fs *fs, uint64_t id, enum history_growth growth);

/* The rest take locked inodes. */

bool quotas_apply_to(struct fs *fs, struct inode *inode);

/* -EDQUOT unless the file may grow to that many pages. */
int quotas_check_pages(struct fs *fs, struct inode *file, uint64_t pages);

/* The same for a mapping's pages, with both limits raised. The program has made its stores already
 * and may never ask how they fared, so a refusal loses them. */
int quotas_check_grace(struct fs *fs, struct inode *file, uint64_t pages);

/* -EDQUOT unless the directory has room for `moved`, or for a new inode if that is NULL, in place
 * of `replaced`, which may be NULL. -EXDEV if a directory would enter or leave a quota. */
int quotas_check_entry(struct fs *fs, struct inode *dir, struct inode *moved,
                       struct inode *replaced);

/* ---- Keeping count ---- */

/* After the file's write buffer has grown. */
void quotas_note_write(struct fs *fs, struct inode *file);

/* For a tmpfile that goes without ever having had a name. */
void quotas_drop_tmpfile(struct fs *fs, struct inode *file);

/* Around a change's commit and the update of its inodes. The first takes a lock, and the second
 * releases it. */
void quotas_begin_commit(struct change *c);
void quotas_end_commit(struct change *c, bool has_committed);
