/* A cluster's files, opened as one embedded store that is only read. So whatever looks at a whole
 * store is the same code for a cluster. */
#ifndef VARVE_CLUSTER_CLIENT_CLUSTER_VIEW_H
#define VARVE_CLUSTER_CLIENT_CLUSTER_VIEW_H

#include "cluster/client/client.h"

enum view_depth {
    VIEW_MANIFESTS, /* The regions and their lists of files, which may go at any time. */
    VIEW_SIZES,     /* And the packs. */
    VIEW_FLUSHED,   /* With every commit so far, and perhaps parts of later ones. Files stay. */
    VIEW_EXACT,     /* The same, without those parts. */
    VIEW_TO_COPY,   /* And its table of changes is complete. */
};

struct cluster_view {
    struct varve *db;
    struct env *env;
    struct lease *lease; /* Has LOCK_FILES, if this view had to take that. */
};

struct view_options {
    enum view_depth depth;
    bool has_files_locked; /* By the caller. */
    uint64_t region_bytes; /* As in varve_options. */
};

int view_open(struct client *c, struct view_options options, struct cluster_view *out,
              vv_error *err);

/* Returns `status`, unless the files may not have stayed. */
int view_close(struct cluster_view *view, int status, vv_error *err);

#endif
