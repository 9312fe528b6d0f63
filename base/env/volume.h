/* The filesystem that a store's directory lies on, where it differs from a plain local disk. */
#ifndef VARVE_BASE_ENV_VOLUME_H
#define VARVE_BASE_ENV_VOLUME_H

#include <stdbool.h>

enum volume_kind {
    VOLUME_LOCAL,
    VOLUME_NETWORK, /* NFS or SMB. */
    VOLUME_UNKNOWN, /* Such as FUSE: other machines may reach it. */
};

enum volume_kind volume_kind_of(int fd);

/* Makes a private file, which must be new, for the directory's owner. Returns as openat does. */
int volume_create_file(int dir_fd, const char *name);

#endif
