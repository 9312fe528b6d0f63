/* The transaction behind every operation that changes the filesystem: one batch for the store, and
 * the new attributes of the inodes concerned, which the caller has locked.
 *
 * Committing a change also commits the buffered writes of those inodes, unless they are another
 * actor's, which are committed beforehand. The inodes in memory are
 * updated only after the batch has been committed, so a failure leaves nothing to undo. */
#pragma once

#include "fs/core/chunks.h"
#include "fs/core/inode.h"

struct change {
    struct fs *fs;
    struct varve_batch *batch;
    struct timespec now;
    struct edit {
        struct inode *inode;
        struct fs_attr attr;
        uint32_t actor;
        bool keeps_buffer;  /* Otherwise its buffered writes are committed too. */
        bool changes_inode; /* False if only a directory's entries have changed. */
        bool is_new_tmpfile;

        /* For quotas. */
        struct inode *new_dir;   /* In which it gains a name, or is made without. */
        uint64_t replaced_bytes; /* At most this much goes into history, besides buffered writes. */
        uint64_t history_bytes;  /* The same with those. The commit works it out. */
        uint64_t extra_cells;    /* What its long names and targets count as there. */
        struct {
            struct quota *quota;
            uint32_t nlink;
            int64_t charge;
        } before;
    } edits[INODE_SET_MAX + 1]; /* A rename may make a whiteout besides. */
    size_t edit_count;
};

/* After success, end with change_commit or change_abandon. */
int change_begin(struct fs *fs, struct change *c);

/* Adds the inode to the change and sets its ctime. Returns the attributes that it will have after
 * the commit, for the caller to edit. A second call returns the same ones. */
struct fs_attr *change_edit(struct change *c, struct inode *inode);

/* The same for a directory whose entries change, and nothing else. Sets the mtime too. */
struct fs_attr *change_edit_entries(struct change *c, struct inode *dir);

/* A name is stored as an entry in the directory and as a link back from the inode. These two change
 * both, and update the directory's size, times and link count. Adding a directory also sets its
 * parent. The inode's own link count is left to the caller. */
void change_add_name(struct change *c, struct inode *dir, const char *name, struct inode *inode);
void change_remove_name(struct change *c, struct inode *dir, const char *name, struct inode *inode);

/* In place of change_add_name, for a new file that is to have none. */
void change_add_tmpfile(struct change *c, struct inode *dir, struct inode *inode);

/* Lets the change use the space that a full disk keeps in reserve. That is for changes that delete,
 * or that store writes which were already accepted. */
void change_allow_reserve(struct change *c);

/* Says that the change adds that much to what a limit on history counts. */
void change_add_to_history(struct change *c, struct inode *inode, uint64_t bytes);

/* Lowers a file's link count by one, or a directory's to 0. At 0 the inode is listed as an
 * orphan. */
void change_drop_link(struct change *c, struct inode *inode);

/* Punches a hole, as chunks_punch does. The file must have no buffered writes, and its new size
 * must already be set. After a failure, abandon the change. */
int change_punch(struct change *c, struct inode *inode, struct span span);

/* A failure is logged against the inode that was edited first. */
int change_commit(struct change *c);
void change_abandon(struct change *c);

/* Two changes that are complete in themselves. The first commits the locked inode's buffered
 * writes, if any. The second also marks a saved version of the file, if it has changed. */
int change_commit_writes(struct fs *fs, struct inode *inode);
int change_save(struct fs *fs, struct inode *inode);

/* change_commit for a change that creates or truncates a file. If the file is open, its close will
 * mark a saved version; otherwise this does. */
int change_commit_resized(struct change *c, struct inode *inode);

/* The same for a change that alters stored content, such as a copy, and so counts as a write. */
int change_commit_written(struct change *c, struct inode *inode);
