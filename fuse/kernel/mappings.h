/* Pages that are dirtied through a mapping stay in the kernel until it chooses to write them. The
 * daemon's threads avoid waiting for that: one that is killed meanwhile waits on its own mount, and
 * keeps the connection and the store open until `umount -f`. */
#pragma once

#include "fuse/kernel/mount_context.h"

/* For a read that is about to be answered: calls fs_note_cached, and tells the kernel if that
 * changes the file's attributes. */
void mappings_note_read(fuse_req_t req, uint64_t id);

/* After the reply to a read or write, with no lock held: calls fs_evict_uncached until the file is
 * within its limit. It waits only if a program is faulting in the very page that it drops. */
void mappings_evict(struct tree *tree, uint64_t id);

/* After the reply that refuses a write through the cache, with no lock held. The kernel has copied
 * the bytes into its pages, and may go on showing them. Before the reply it may have one locked. */
void mappings_drop_refused(struct tree *tree, uint64_t id, uint64_t offset, uint64_t len);

/* Waits for those two calls in progress, and prevents any more. Requests must still be being
 * served. */
void mappings_stop_evicting(struct mount_context *mnt);

/* fs_seek on a node, except that a file shows no holes while a mapping may have stored into
 * them. */
int64_t mappings_seek(fuse_req_t req, uint64_t id, int64_t offset, enum fs_seek_goal goal);

/* Makes the kernel forget an inode of the present. A file's pages go only if it has been purged
 * and none can be dirty; nothing else changes content behind the kernel's back. */
void mappings_invalidate(const struct tree *tree, uint64_t id);

/* Has another process sync each file at or below `top` that may be mapped, and waits a limited time
 * for it. The tree's present must be served, and be found at `dir` with that device. */
int mappings_write_back_below(struct fs *fs, const char *dir, dev_t device, const char *top,
                              vv_error *err);
