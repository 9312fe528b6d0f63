/* Carries out the commands' requests. The same code runs in the daemon, for its control socket, and
 * in a command that has opened an unmounted store itself. A failure goes in out->err. */
#pragma once

#include "base/env/env.h"
#include "fs/history/diff.h"
#include "fuse/daemon/requests/service.h"

/* Carries out a request, and puts its replies in `out`. The caller adds the End. Any thread may
 * call it. */
int service_handle(const struct service *service, const Wire__Request *request,
                   struct reply_stream *out);

/* Whether a store that was opened read_only will do for the request. */
bool service_only_reads(const Wire__Request *request);

/* Whether it may wait for another such request, as one restore does for another. */
bool service_takes_turns(const Wire__Request *request);

/* Whether, in a cluster, it needs the filesystem's lease. */
bool service_writes_filesystem(const Wire__Request *request);

/* Whether it ends when its caller goes, or the daemon stops, unless it has begun to change
 * something. base/cancel.h says how. */
bool service_is_cancellable(const Wire__Request *request);

/* ---- The handlers, for service_handle ---- */

int handle_status(const struct service *service, struct reply_stream *out);
int handle_create_snapshot(const struct service *service, const Wire__CreateSnapshot *request,
                           struct reply_stream *out);
int handle_list_snapshots(const struct service *service, struct reply_stream *out);
int handle_set_quota(const struct service *service, const Wire__SetQuota *request,
                     struct reply_stream *out);
int handle_list_quotas(const struct service *service, struct reply_stream *out);
int handle_list_regions(const struct service *service, struct reply_stream *out);
int handle_list_runs(const struct service *service, struct reply_stream *out);
int handle_find_run(const struct service *service, const char *text, struct reply_stream *out);
int handle_create_branch(const struct service *service, const Wire__CreateBranch *request,
                         struct reply_stream *out);
int handle_list_branches(const struct service *service, struct reply_stream *out);
int handle_delete_branch(const struct service *service, const Wire__DeleteBranch *request,
                         struct reply_stream *out);
int handle_describe_branch(const struct service *service, struct reply_stream *out);
int handle_diff_branch(const struct service *service, const Wire__Diff *request,
                       struct reply_stream *out);
int handle_merge_branch(const struct service *service, const Wire__MergeBranch *request,
                        struct reply_stream *out);
int handle_log(const struct service *service, const Wire__Log *request, struct reply_stream *out);
int handle_diff(const struct service *service, const Wire__Diff *request, struct reply_stream *out);
int handle_restore(const struct service *service, const Wire__Restore *request,
                   struct reply_stream *out);
int handle_undo(const struct service *service, const Wire__Undo *request, struct reply_stream *out);
int handle_retain(const struct service *service, const Wire__Retain *request,
                  struct reply_stream *out);
int handle_collect(const struct service *service, const Wire__Collect *request,
                   struct reply_stream *out);
int handle_retain_directory(const struct service *service, const Wire__Retain *request,
                            struct reply_stream *out);
int handle_ignore(const struct service *service, const Wire__Ignore *request,
                  struct reply_stream *out);
int handle_usage(const struct service *service, const char *path, struct reply_stream *out);
int handle_purge(const struct service *service, const Wire__Request *asked,
                 struct reply_stream *out);
int handle_purge_past(const struct service *service, const Wire__PurgePast *asked,
                      struct reply_stream *out);
int handle_copy(const struct service *service, const Wire__Copy *request, struct reply_stream *out);
int handle_inspect_files(const struct service *service, const char *name, struct reply_stream *out);
int handle_inspect_wal(const struct service *service, struct reply_stream *out);
int handle_inspect_servers(const struct service *service, struct reply_stream *out);
int handle_inspect_path(const struct service *service, const char *path, struct reply_stream *out);

/* The first checks a store that is open. The second checks or repairs the files of one that is not,
 * and returns its fsck_outcome. */
int handle_check(const struct service *service, const Wire__Check *request,
                 struct reply_stream *out);
int handle_check_closed(struct env *env, vv_slice secret, const Wire__Check *request,
                        struct reply_stream *out);

/* A diff_visitor whose context is a reply stream. Dry runs print through it too. */
int diff_send(void *replies, const struct diff_entry *found);
