/* A local store's directory. It holds objects, a few other files, and litter, which is what a crash
 * leaves of temporary files. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

#define TEMP_FILE_PREFIX "varve.draft."

bool dir_entry_is_object(const char *name);
bool dir_entry_is_litter(const char *name); /* The next writer removes it. */

/* A non-zero result ends the visit and is returned. A visitor may remove the entry. */
typedef int dir_entry_visitor(void *context, const char *name, const struct stat *st,
                              vv_error *err);
int dir_entries_visit(int dir_fd, dir_entry_visitor *visit, void *context, vv_error *err);

/* On a network share, makes the client ask its server about the directory and each entry, instead
 * of going by the names, sizes and times that it remembers. That takes a round trip for each. */
int dir_entries_refresh(int dir_fd, vv_error *err);

/* Differs once an object has been made, written to or removed. */
int dir_entries_fingerprint(int dir_fd, uint64_t *out, vv_error *err);

/* ---- The filesystem that it lies on ---- */

enum volume_kind {
    VOLUME_LOCAL,
    VOLUME_NETWORK, /* NFS or SMB. */
    VOLUME_UNKNOWN, /* Such as FUSE: other machines may reach it. */
};

enum volume_kind volume_kind_of(int fd);

/* Makes a private file, which must be new, for the directory's owner. Returns as openat does. */
int volume_create_file(int dir_fd, const char *name);

/* Likewise, but the file has no name, and so goes when it is closed. */
int volume_create_nameless(int dir_fd);
