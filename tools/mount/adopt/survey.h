/* A look at every file of a folder, without reading any: can it be adopted, and how big is it? */
#pragma once

#include "base/error.h"
#include "tools/mount/adopt/ignoring.h"

struct survey {
    struct amount amount;
    uint64_t fingerprint; /* Differs after any change in the folder, but not after renaming it. */
    bool has_privileged_files;  /* Setuid or setgid programs, or devices. */
    struct generated generated; /* Apart from what is ignored. */
};

/* Refuses a reserved name, a mount, an attribute that varve cannot store, a file that cannot be
 * read, another program that works in the folder, and with -EAGAIN one that is open for writing. */
int survey_folder(const char *path, struct globs ignored, struct survey *out, vv_error *err);
