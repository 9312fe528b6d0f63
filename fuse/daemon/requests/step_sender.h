/* Has the command take a plan's steps through the mount; tools/history/step_runner.h is its end. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_STEP_SENDER_H
#define VARVE_FUSE_DAEMON_REQUESTS_STEP_SENDER_H

#include "fs/undo/plan.h"
#include "fuse/daemon/requests/service.h"

struct step_sender {
    struct delegation *delegation;
    struct reply_stream *out;
    size_t window; /* How many steps to send at once. It is 0 once the command can take no more. */
    bool is_stuck;
};

/* The delegate borrows `sender` and `out`. If the command goes away, the plan takes the remaining
 * steps itself: half of one is of use to nobody. */
struct plan_delegate step_sender_delegate(struct step_sender *sender, const struct service *service,
                                          struct reply_stream *out);

/* Tells the command, which knows better than the daemon which processes are behind them. */
int step_sender_report_obstacles(const struct obstacles *obstacles, struct reply_stream *out);

#endif
