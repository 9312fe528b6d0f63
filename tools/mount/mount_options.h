/* The -o list of a mount. */
#pragma once

#include "fuse/kernel/mount.h"
#include "tools/common/command.h"

extern const struct flag options_flag;

/* `first` and then every -o, as one list for the caller to free. NULL if there is no memory. */
char *mount_options_join(const char *first, const struct arguments *arguments);

/* Sets the store's options, the key file and a cluster's settings from a list with commas, and
 * passes every other item to `mount`. */
int mount_options_apply(const char *list, bool is_cluster, struct varve_options *store,
                        struct mount *mount, vv_error *err);

/* mount.fuse3 adds "suid" and "dev" to every list that does not forbid them, so on the way through
 * fstab only "allow_suid" and "allow_dev" show that someone wants them. */
enum privileges_spelling {
    PRIVILEGES_FROM_FSTAB, /* Leaves the first two out. */
    PRIVILEGES_FOR_FSTAB,  /* Turns them into the other two. */
};

/* Returns a new list, for the caller to free; or NULL if there is no memory. */
char *mount_options_respell_privileges(const char *list, enum privileges_spelling how);
