/* The back end for a store whose address is zk://.... A build without the cluster's libraries has
 * these functions too, and refuses. */
#pragma once

#include "base/error.h"

/* varve_open, with options that are complete. A handle that is `exclusive` and not `read_only`
 * takes the filesystem's lease, and its regions; it then listens where VARVE_LISTEN says, or else
 * on this machine's address on the way to the master. */
int cluster_open(const char *address, const struct varve_options *options, struct varve **out,
                 vv_error *err);

/* Opens a handle for a read-only mount. It has a cache on disk like the above, but takes no
 * lease. */
int cluster_follow(const char *address, const struct varve_options *options, struct varve **out,
                   vv_error *err);

/* The failure of a build without clusters. */
static inline int cluster_refuse(vv_error *err) {
    return vv_fail(err, -EOPNOTSUPP,
                   "this varve was built without clusters; build it with librados-dev and "
                   "libzookeeper-mt-dev installed");
}
