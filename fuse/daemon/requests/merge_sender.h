/* Sends what an undo or the merge of a branch reports, and has the command take its steps. */
#pragma once

#include "fs/undo/merge_run.h"
#include "fuse/daemon/requests/step_sender.h"

struct merge_sender {
    struct reply_stream *out;
    /* Once changes have begun a client that has gone does not stop them, so these go here. */
    struct reply_stream best_effort;
    vv_error ignored;
    struct step_sender steps;
    const char *const *reasons;
    int64_t now;
};

/* Fills in the request's report, listener and delegate, which borrow the sender. `reasons` has a
 * text for each kind of conflict. */
void merge_sender_open(struct merge_sender *sender, const struct service *service,
                       const struct service_fs *tree, const char *const *reasons,
                       struct reply_stream *out, struct merge_request *request);
void merge_sender_close(struct merge_sender *sender);

/* Sends the counts, if anything has changed. Takes and returns the outcome, since what failed part
 * way can be undone too. */
int merge_sender_conclude(const struct merge_sender *sender, const struct merge_result *result,
                          int rc);
