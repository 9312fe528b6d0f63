/* The net effect of some actors' changes, such as a run's, without anybody else's. */
#pragma once

#include "fs/history/diff.h"
#include "fs/history/who.h"

/* Visits differences as history_diff does. With a run, the cost grows with that run's changes, and
 * with the later history of the files that it changed. A change whose actor retention has made
 * unknown is left out. A directory that moved into or out of the path is DIFF_RENAMED. Unless
 * `has_after_exit` is NULL, it is set to whether the run changed anything, anywhere, after its
 * command had exited. */
int history_diff_who(const struct rows *rows, const struct diff_request *request,
                     const struct who *who, bool *has_after_exit, vv_error *err);

/* Returns whether retention has thinned some of the time in which those changes may lie. */
int history_diff_is_partial(const struct rows *rows, const struct who *who, vv_error *err);
