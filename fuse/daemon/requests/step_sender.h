/* Sends the steps of a restore, an undo or a purge to the command, which carries them out through
 * the mount, so that inotify reports them. tools/history/step_runner.h is the other end. */
#pragma once

#include "fs/undo/plan.h"
#include "fuse/daemon/requests/service.h"

struct step_sender {
    struct mounts *mounts;
    struct fs *tree;
    struct reply_stream *out;
    size_t window; /* How many steps to send at once. It is 0 once the command can take no more. */
    bool is_stuck;
};

/* Before planning: has the kernel write the mapped files below a path. Otherwise one that has
 * changed only through a mapping would pass for one that has not. */
int step_sender_write_back(const struct service *service, const char *path,
                           struct reply_stream *out);

/* A second stream to the same client, whose failures go to `ignored`, since a plan goes on without
 * the client. The caller frees its frames. */
struct reply_stream step_sender_best_effort(const struct reply_stream *out, vv_error *ignored);

/* The delegate borrows `sender` and `out`. If the command goes away, the plan takes the remaining
 * steps itself: half a restore is of use to nobody. */
struct plan_delegate step_sender_delegate(struct step_sender *sender, const struct service *service,
                                          struct reply_stream *out);

/* Sends the open files and mount points that are in a plan's way. The command looks up the
 * processes behind them, which the daemon may not be able to see. */
int step_sender_report_obstacles(const struct obstacles *obstacles, struct reply_stream *out);
