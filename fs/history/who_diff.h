/* The net effect of some actors' changes, such as a run's, without anybody else's. */
#pragma once

#include "fs/history/diff.h"
#include "fs/history/who.h"

struct who_diff_notes {
    bool has_after_exit; /* The run changed something, anywhere, after its command had exited. */
    bool has_ignored;    /* Changes in ignored directories have been left out. */
};

/* Visits differences as history_diff does. With a run, the cost grows with that run's changes, and
 * with the later history of the files that it changed. A change whose actor retention has made
 * unknown is left out. A directory that moved into or out of the path is DIFF_RENAMED. `notes` may
 * be NULL. */
int history_diff_who(const struct rows *rows, const struct diff_request *request,
                     const struct who *who, struct who_diff_notes *notes, vv_error *err);

/* Returns whether retention has thinned some of the time in which those changes may lie. */
int history_diff_is_partial(const struct rows *rows, const struct who *who, vv_error *err);
