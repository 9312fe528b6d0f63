/* Sends the steps of a restore or a purge to the command, which carries them out through the mount,
 * so that inotify reports them. tools/history/step_runner.h is the other end. */
#pragma once

#include "fs/undo/plan.h"
#include "fuse/daemon/requests/service.h"

struct step_sender {
    struct delegation *delegation;
    struct reply_stream *out;
    size_t window; /* How many steps to send at once. It is 0 once the command can take no more. */
    bool is_stuck;
};

/* The delegate borrows `sender` and `out`. If the command goes away, the plan takes the remaining
 * steps itself: half a restore is of use to nobody. */
struct plan_delegate step_sender_delegate(struct step_sender *sender, const struct service *service,
                                          struct reply_stream *out);

/* Sends the open files and mount points that are in a plan's way. The command looks up the
 * processes behind them, which the daemon may not be able to see. */
int step_sender_report_obstacles(const struct obstacles *obstacles, struct reply_stream *out);
