/* A PATH on the command line: which store it is in, and where in that. It need not exist. */
#ifndef VARVE_TOOLS_COMMON_LOCATION_H
#define VARVE_TOOLS_COMMON_LOCATION_H

#include "tools/common/control_client.h"

struct place {
    struct target target;
    char absolute[PATH_MAX]; /* Names the same place from any directory. */
    char path[PATH_MAX];     /* From the filesystem's root, which is "". */
};

enum place_use {
    PLACE_READ, /* A path in .snapshots or .versions stands for the one that it shows. */
    /* Likewise, but it must mean the same in the past: it may not cross a symlink in a mount, nor
     * have ".." after what is missing. */
    PLACE_READ_EXACT,
    PLACE_CHANGE, /* As exact, and not in .snapshots, .versions or a read-only mount. */
};

/* The path lies in a mount or, failing that, below a store's directory, which stands for the root.
 * Symlinks are followed, but for a last component that is itself in a mount, with no slash after
 * it: that has a history of its own. */
int place_find(const char *path, enum place_use use, struct place *out, vv_error *err);

#endif
