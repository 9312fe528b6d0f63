/* What answers each request of wire.proto. A failure goes in out->err. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_HANDLERS_H
#define VARVE_FUSE_DAEMON_REQUESTS_HANDLERS_H

#include "base/env/env.h"
#include "fuse/daemon/requests/service.h"

int handle_status(const struct service *service, struct reply_stream *out);
int handle_create_snapshot(const struct service *service, const Wire__CreateSnapshot *request,
                           struct reply_stream *out);
int handle_list_snapshots(const struct service *service, struct reply_stream *out);
int handle_list_regions(const struct service *service, struct reply_stream *out);
int handle_log(const struct service *service, const Wire__Log *request, struct reply_stream *out);
int handle_diff(const struct service *service, const Wire__Diff *request, struct reply_stream *out);
int handle_restore(const struct service *service, const Wire__Restore *request,
                   struct reply_stream *out);
int handle_retain(const struct service *service, const Wire__Retain *request,
                  struct reply_stream *out);
int handle_collect(const struct service *service, const Wire__Collect *request,
                   struct reply_stream *out);
int handle_usage(const struct service *service, const char *path, struct reply_stream *out);
int handle_purge(const struct service *service, const Wire__Request *asked,
                 struct reply_stream *out);
int handle_copy(const struct service *service, const Wire__Copy *request, struct reply_stream *out);
int handle_change_key(const struct service *service, const Wire__ChangeKey *request,
                      struct reply_stream *out);
int handle_inspect_files(const struct service *service, const char *name, struct reply_stream *out);
int handle_inspect_wal(const struct service *service, struct reply_stream *out);
int handle_inspect_servers(const struct service *service, struct reply_stream *out);
int handle_inspect_path(const struct service *service, const char *path, struct reply_stream *out);

/* The first is for a store that is open, and the second is for a store that nobody has open. That
 * one returns its fsck_outcome. */
int handle_check(const struct service *service, const Wire__Check *request,
                 struct reply_stream *out);
int handle_check_closed(struct env *env, vv_slice secret, const Wire__Check *request,
                        struct reply_stream *out);

#endif
