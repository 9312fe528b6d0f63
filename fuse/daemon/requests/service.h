/* What each request does. The same code runs in the daemon, for its control socket, and in a
 * command that has opened an unmounted store itself. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_SERVICE_H
#define VARVE_FUSE_DAEMON_REQUESTS_SERVICE_H

#include <sys/types.h>

#include "fuse/daemon/requests/reply_stream.h"

struct daemon;
struct mounts;

struct service {
    struct varve *db;
    const char *store;
    struct mounts *mounts; /* Both NULL outside the daemon. */
    struct daemon *daemon;
    dev_t device; /* Of the daemon's own mount. */
};

/* Carries out a request, and puts its replies, but for the End, in the reply stream. Any thread may
 * call it. */
int service_handle(const struct service *service, const Wire__Request *request,
                   struct reply_stream *out);

/* Whether a store that was opened read_only will do for the request. */
bool service_only_reads(const Wire__Request *request);

/* Whether, in a cluster, it needs the filesystem's lease. */
bool service_writes_filesystem(const Wire__Request *request);

#endif
