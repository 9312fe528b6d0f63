/* Says who keeps a mount or a file busy, and what to do about it, for the end of a message. */
#pragma once

#include "base/env/mount_table.h"
#include "base/env/proc.h"

struct holders {
    char text[sizeof((vv_error *)NULL)->msg];
};

/* For a mount that cannot be unmounted or, with USES_WRITING, made read-only: "vim (pid 7) has
 * /mnt/notes open; end that first". */
struct holders holders_of_mount(const struct mount_entry *mount, enum use_filter filter);

/* For a filesystem that lives on although it has been unmounted: through a bind mount, in another
 * mount namespace, or for a process that had it open when it was unmounted lazily. */
struct holders holders_of_filesystem(dev_t device);

/* Whether that has become of the device's mount on `dir`, so that naming `dir` would not help. */
bool holders_is_detached(const char *dir, dev_t device);

/* Returns a process, other than this one, that has the descriptor's file open; or 0. */
pid_t holders_find_opener(int fd);
