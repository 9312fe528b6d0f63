/* All the mounts of a store: at most one of each tree's present, and any of the past. The kernel's
 * caches of two could not be kept coherent, so a branch that has a mount of its own, its *home*, is
 * only a symlink in .varve/branches. */
#pragma once

#include <limits.h>

#include "fs/core/branches.h"
#include "fuse/kernel/latencies.h"

struct mounts;

/* Opens the filesystem that they share, and borrows `db`. Any thread may make the calls that follow
 * until mounts_close, whatever is mounted or unmounted meanwhile. */
int mounts_open(struct varve *db, struct mounts **out, vv_error *err);

struct fs *mounts_fs(const struct mounts *all);
struct latencies *mounts_latencies(struct mounts *all);
struct proofs *mounts_proofs(struct mounts *all);

/* Gives the tree's one delegation, which lasts while anybody holds it. */
struct delegation;
int mounts_hold_delegation(struct mounts *all, struct fs *tree, struct delegation **out,
                           vv_error *err);
void mounts_release_delegation(struct mounts *all, struct delegation *delegation);

enum mount_kind {
    MOUNT_NONE,
    MOUNT_PRESENT,
    MOUNT_PAST,
};

enum mount_kind mounts_kind_of(struct mounts *all, dev_t device);

/* Returns whether the branch has a home, and if so where. */
bool mounts_find_home(struct mounts *all, const char *branch, char out[static PATH_MAX]);

/* -EBUSY names what is using the branch. */
int mounts_check_branch_unused(struct mounts *all, struct fs *branch, vv_error *err);

/* After fs_branch_delete, with no lock of the filesystem held. */
void mounts_branch_deleted(struct mounts *all, struct fs *branch);

/* Where the main tree's present is mounted or, failing that, anything else; or "". Returns
 * that mount's device, or 0. */
dev_t mounts_main_dir(struct mounts *all, char out[static PATH_MAX]);

/* Has the kernel send what was stored through mappings to the files at or below a path, which until
 * then look unchanged. It waits for requests to be served, so hold no lock of the filesystem. */
int mounts_write_back(struct mounts *all, struct fs *tree, const char *path, vv_error *err);

/* These three make the kernel drop what it has cached about a change that did not come through it.
 * They wait for requests to be served, so hold no lock of the filesystem. Making or deleting a
 * snapshot, and thinning, need none of them. */

/* A name that has come, gone or been replaced; and its directory's attributes and listing. */
void mounts_invalidate_name(struct mounts *all, struct fs *tree, struct fs_name name);

/* An inode's attributes, ACLs and listing; and as mappings_invalidate says, its pages. */
void mounts_invalidate_inode(struct mounts *all, struct fs *tree, uint64_t id);

/* All of the past, after an erasure. May take a second. */
void mounts_invalidate_past(struct mounts *all);

/* Releases the times that exited processes were holding. Call it before a command that may thin
 * history, or that would spare a time that only the previous command had used. */
void mounts_sweep_held_times(struct mounts *all);

/* ---- For mount.c ---- */

struct mount_context;
struct view_numbers;

/* They last until mounts_close. */
int mounts_view_numbers(struct mounts *all, struct view_numbers **out, vv_error *err);

/* Makes the mount the home of the branch at its root. -EBUSY if that is in use elsewhere. */
int mounts_claim_home(struct mounts *all, struct mount_context *mnt, vv_error *err);
void mounts_leave_home(struct mounts *all, const struct mount_context *mnt); /* If it is one. */

/* As mounts_write_back, for all the trees of a mount of the present. */
int mounts_write_back_all(struct mount_context *mnt, vv_error *err);

void mounts_add(struct mounts *all, struct mount_context *mnt);
void mounts_remove(struct mounts *all, struct mount_context *mnt);

/* As fs_close. Every mount must have been stopped. */
int mounts_close(struct mounts *all, vv_error *err);
