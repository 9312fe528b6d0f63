/* All the mounts of a store: at most one of the present, and any of the past. */
#pragma once

#include <limits.h>

#include "fs/core/fs.h"
#include "fuse/kernel/latencies.h"

struct mounts;

/* Opens the filesystem that they share, and borrows `db`. Any thread may make the calls that follow
 * until mounts_close, whatever is mounted or unmounted meanwhile. */
int mounts_open(struct varve *db, struct mounts **out, vv_error *err);

struct fs *mounts_fs(const struct mounts *all);
struct latencies *mounts_latencies(struct mounts *all);
struct delegation *mounts_delegation(struct mounts *all);

enum mount_kind {
    MOUNT_NONE,
    MOUNT_PRESENT,
    MOUNT_PAST,
};

enum mount_kind mounts_kind_of(struct mounts *all, dev_t device);

/* Where the present is mounted or, failing that, the past; or "". */
void mounts_main_dir(struct mounts *all, char out[static PATH_MAX]);

/* Has the kernel send what was stored through mappings to the files at or below a path, which until
 * then look unchanged. It waits for requests to be served, so hold no lock of the filesystem. */
int mounts_write_back(struct mounts *all, const char *path, vv_error *err);

/* These three make the kernel drop what it has cached about a change that did not come through it.
 * They wait for requests to be served, so hold no lock of the filesystem. Making or deleting a
 * snapshot, and thinning, need none of them. */

/* A name that has come, gone or been replaced; and its directory's attributes and listing. */
void mounts_invalidate_name(struct mounts *all, struct fs_name name);

/* An inode's attributes, ACLs and listing; and as mappings_invalidate says, its pages. */
void mounts_invalidate_inode(struct mounts *all, uint64_t id);

/* All of the past, after an erasure. May take a second. */
void mounts_invalidate_past(struct mounts *all);

/* Releases the times that exited processes were holding. Call it before a command that may thin
 * history, or that would spare a time that only the previous command had used. */
void mounts_sweep_held_times(struct mounts *all);

/* For mount_join and mount_stop. */
struct mount_context;
void mounts_add(struct mounts *all, struct mount_context *mnt);
void mounts_remove(struct mounts *all, struct mount_context *mnt);

/* As fs_close. Every mount must have been stopped. */
int mounts_close(struct mounts *all, vv_error *err);
