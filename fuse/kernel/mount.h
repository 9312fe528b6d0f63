/* A store's filesystem, attached to the kernel. One thread at a time makes the calls, in the order
 * below. The process that attaches a mount may leave it to another to serve. */
#pragma once

#include "fuse/kernel/mounts.h"

struct mount;

int mount_new(struct mount **out, vv_error *err);

/* Takes one item of an -o list: a usual FUSE or fstab option, such as "ro" or
 * "x-systemd.automount"; "at=", "branch=" or "history_access=". -EINVAL names an unknown one. */
int mount_add_option(struct mount *m, const char *option, vv_error *err);

/* These go by the options that have been added so far. */
bool mount_is_read_only(const struct mount *m);
bool mount_is_of_past(const struct mount *m);
const char *mount_branch(const struct mount *m);     /* NULL for the main tree. */
bool mount_grants_privileges(const struct mount *m); /* It has suid or dev. */
const char *mount_options(const struct mount *m); /* A list that means the same in any time zone. */

/* With the option "remount", mount_remount is all that is left to call. It gives the varve mount on
 * `dir` the options that are the kernel's, such as "ro". The daemon keeps the others as they are.
 */
bool mount_is_remount(const struct mount *m);
int mount_remount(const struct mount *m, const char *dir, vv_error *err);

/* Checks that FUSE is usable, that `dir` is an empty directory with nothing mounted on it (but for
 * a varve mount whose daemon has died), and that neither path lies in the other. `store` need not
 * exist. Changes nothing. */
int mount_prepare(struct mount *m, const char *store, const char *dir, vv_error *err);

/* The two paths as mount_prepare resolved them: absolute, and without symlinks. */
const char *mount_store(const struct mount *m);
const char *mount_dir(const struct mount *m);

/* For the option "branch=": returns 1 if a bind mount from a mount of the main tree has done the
 * job, so that only mount_close is left to call. Otherwise it returns 0. */
int mount_bind_branch(struct mount *m, vv_error *err);

/* Mounts, in place of a dead varve mount if there is one, with the type MOUNT_TYPE and the store as
 * its source. Do it after forking and before opening the store, so that a refusal changes nothing.
 * Whoever touches the directory now waits for mount_serve. */
int mount_attach(struct mount *m, vv_error *err);

/* A mount that is attached. */
struct mount_connection {
    int fd; /* Of /dev/fuse. */
    const char *store;
    const char *dir;
    dev_t device;          /* As in the mount table. */
    bool has_foreign_pids; /* It was mounted from another pid namespace. */
};

struct mount_connection mount_connection(const struct mount *m);

/* In place of mount_prepare and mount_attach, for another process's mount, which that must detach.
 * Duplicates the descriptor. */
int mount_inherit(struct mount *m, const struct mount_connection *connection, vv_error *err);

/* Becomes one of the store's mounts, until mount_stop. A mount of the past pins its time. */
int mount_join(struct mount *m, struct mounts *all, vv_error *err);

int64_t mount_time(const struct mount *m); /* Once joined. It may be VARVE_PRESENT. */

/* Starts the threads that serve it. */
int mount_serve(struct mount *m, vv_error *err);

int mount_end_fd(const struct mount *m); /* Once served: readable when it has been unmounted. */

/* For a mount that is about to stop while it is in use: has the kernel send the pages that programs
 * have dirtied through mappings. A mount of the past, or one that has ended, has none. */
int mount_write_back(struct mount *mount, vv_error *err);

/* Undoes mount_join and mount_serve, and waits for the requests in progress. Fails if receiving one
 * did. */
int mount_stop(struct mount *m, vv_error *err);

/* Unmounts, lazily, if this process attached it and it is still there. Not while it is served. */
void mount_detach(struct mount *m);

void mount_abandon(struct mount *m); /* In place of mount_detach: leaves it mounted, and dead. */

void mount_close(struct mount *m); /* Detaches too. Not while it is joined. Accepts NULL. */
