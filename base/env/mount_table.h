/* What is mounted where. Reading the table sends no request to any filesystem, so a frozen FUSE
 * daemon cannot hold it up. Resolving a path that leads through a mount can wait for its daemon. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

#define MOUNT_SUBTYPE "varve"
#define MOUNT_TYPE "fuse." MOUNT_SUBTYPE

/* Where a mount shows the branches. A FUSE session whose root is a branch has the source
 * STORE/.varve/branches/NAME, which a mount_entry gives as it would a bind mount of that branch. */
#define MOUNT_BRANCHES_DIR ".varve/branches"

#define MOUNT_TABLE_OWN "/proc/self/mountinfo"

struct mount_entry {
    unsigned long id;
    unsigned long parent_id; /* Of the mount that it is mounted on. */
    bool is_varve;
    bool is_propagated; /* Shared or a slave: it follows mounts and unmounts that are made
                           elsewhere. */
    bool is_automount;  /* An autofs trigger, which is there to be mounted on. */
    dev_t device;       /* Shared by its bind mounts, and by no other mount. */
    uid_t owner;        /* Of a FUSE mount. */
    bool is_read_only;
    bool is_branch_session;
    bool shows_deleted; /* A bind mount of something that has lost its name since. */
    bool allows_others; /* A FUSE mount with allow_other. */
    bool keeps_locks_local;
    char dir[PATH_MAX];
    char source[PATH_MAX]; /* Of a varve mount: its store's path when it was mounted. */
    char root[PATH_MAX];   /* What it shows of its filesystem: "/", unless it is a bind mount. */
};

/* Like realpath, but the path may end in names that are missing, or in a dead mount. */
int mount_table_resolve(const char *path, char out[static PATH_MAX], vv_error *err);

/* The same, but a cluster's address is only normalized, and any other name that looks remote, such
 * as host:path, is refused. */
int mount_table_resolve_store(const char *store, char out[static PATH_MAX], vv_error *err);

/* Visits the mounts in a process's mountinfo file. A non-zero result ends that, and is returned. */
typedef int mount_visitor(void *context, const struct mount_entry *entry);
int mount_table_visit(const char *file, mount_visitor *visit, void *context, vv_error *err);

/* Returns 1 and the topmost mount on exactly `dir`, a resolved path, or 0 if there is none. */
int mount_table_find(const char *dir, struct mount_entry *out, vv_error *err);

/* The same for the mount that a resolved path is in. */
int mount_table_find_around(const char *path, struct mount_entry *out, vv_error *err);

/* Returns 1 and the latest varve mount of a resolved store that is not read-only, or else 0. One
 * that shows the whole store comes before any other. */
int mount_table_find_writer(const char *store, struct mount_entry *out, vv_error *err);

/* Whether unmounting `original` takes with it a mount of its device in another namespace. */
bool mount_table_goes_with(const struct mount_entry *copy, const struct mount_entry *original);

/* Whether an NFS or SMB mount grants locks without asking its server: by its device, or by its
 * filesystem's options. */
bool mount_table_keeps_locks_local(dev_t device);
bool mount_table_options_keep_locks_local(const char *options);

/* Whether `dir` is a FUSE mount whose daemon has gone. It asks the daemon, so it waits for one that
 * is frozen. */
bool mount_table_is_dead(const char *dir);

/* Whether it is a FUSE mount whose daemon answers. One that this user may not enter counts as
 * neither dead nor alive. */
bool mount_table_is_alive(const char *dir);

enum unmount_mode {
    UNMOUNT_IF_UNUSED, /* -EBUSY while it is in use. */
    UNMOUNT_LAZILY,
};

/* Unmounts the FUSE mount on `dir`, through fusermount3 if the process may not do so itself. */
int mount_table_unmount(const char *dir, enum unmount_mode mode, vv_error *err);
