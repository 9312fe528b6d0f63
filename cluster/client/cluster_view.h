/* Opens a cluster's files as one read-only embedded store. The code that looks at a whole store,
 * such as fsck and copy, then works on a cluster unchanged. */
#pragma once

#include "cluster/client/client.h"

enum view_depth {
    /* The regions and their lists of files. The files may be removed at any time. */
    VIEW_MANIFESTS,
    VIEW_SIZES,   /* The same, and the packs. */
    VIEW_FLUSHED, /* Every commit so far, and perhaps parts of later ones. No file is removed. */
    VIEW_EXACT,   /* The same, without parts of later commits. */
    VIEW_TO_COPY, /* The same, and varve.changes is complete. */
};

struct cluster_view {
    struct varve *db;
    struct env *env;
    struct lease *lease; /* Holds LOCK_FILES, if this view had to take that. */
};

struct view_options {
    enum view_depth depth;
    bool has_files_locked; /* The caller holds LOCK_FILES already. */
    uint64_t region_bytes; /* As in varve_options. */
};

int view_open(struct client *c, struct view_options options, struct cluster_view *out,
              vv_error *err);

/* Returns `status`; or fails if the lease was lost, since files may then have been removed. */
int view_close(struct cluster_view *view, int status, vv_error *err);
