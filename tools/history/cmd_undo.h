/* The output of `varve undo`, which that of `varve branch merge` shares. */
#pragma once

#include "tools/history/plan_client.h"

int undo_print_conflict(const Wire__Conflict *conflict, vv_error *err); /* Its first line. */

/* Prints the counts, and the command that undoes the run in the target's tree. */
int undo_print_outcome(const struct plan_client *client, const struct target *target,
                       const Wire__Undone *undone, vv_error *err);
