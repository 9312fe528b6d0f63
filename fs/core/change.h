/* One operation's batch, with new attributes for the locked inodes that it concerns. Inodes in
 * memory change only once the batch is committed, so a failure leaves nothing to undo. */
#ifndef VARVE_FS_CORE_CHANGE_H
#define VARVE_FS_CORE_CHANGE_H

#include "fs/core/chunks.h"
#include "fs/core/inode.h"

struct change {
    struct fs *fs;
    struct varve_batch *batch;
    struct timespec now;
    struct edit {
        struct inode *inode;
        struct fs_attr attr;
        bool keeps_buffer;  /* Else its gathered writes are committed with it. */
        bool changes_inode; /* More has changed than a directory's entries. */
    } edits[INODE_SET_MAX];
    size_t edit_count;
};

/* After success, end with change_commit or change_abandon. */
int change_begin(struct fs *fs, struct change *c);

/* Returns the inode's attributes to be, the same ones each time, with the ctime set. */
struct fs_attr *change_edit(struct change *c, struct inode *inode);

/* The same for a directory whose entries change, and nothing else. Sets the mtime too. */
struct fs_attr *change_edit_entries(struct change *c, struct inode *dir);

/* These keep the entry, the link back, and the directory's size, times and link count in step. A
 * directory that is added learns its parent. The link count of the inode itself is left alone. */
void change_add_name(struct change *c, struct inode *dir, const char *name, struct inode *inode);
void change_remove_name(struct change *c, struct inode *dir, const char *name, struct inode *inode);

/* Lets the change use the reserve of a full disk: it deletes, or stores what was accepted. */
void change_allow_reserve(struct change *c);

/* Takes one from the link count, or all from a directory's. The last makes an orphan. */
void change_drop_link(struct change *c, struct inode *inode);

/* Does chunks_punch to a file without gathered writes, whose new size is set. After a failure,
 * abandon the change. */
int change_punch(struct change *c, struct inode *inode, struct span span);

/* A failure is logged against the inode that was edited first. */
int change_commit(struct change *c);
void change_abandon(struct change *c);

/* Whole changes: commit the locked inode's gathered writes, if any; and mark a version as well. */
int change_commit_writes(struct fs *fs, struct inode *inode);
int change_save(struct fs *fs, struct inode *inode);

/* Notes that the change creates or truncates a file. With nobody to close it, that is a version. */
int change_commit_resized(struct change *c, struct inode *inode);

/* The same for a change to stored content, which counts as a write. */
int change_commit_written(struct change *c, struct inode *inode);

#endif
