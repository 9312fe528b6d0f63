/* The lines that `varve run` ends with: what the run changed, and how to undo it. */
#pragma once

#include "tools/history/run_branch.h"
#include "tools/history/supervisor.h"

/* Ends the run unless its supervisor has, and prints to standard error. Paths are shown from
 * `working_dir`. A failure is only reported, since the exit status is the command's. `branch` is
 * NULL without --branch. */
void run_conclude(const struct run_mount *mount, const struct run_begin *begin,
                  const struct run_outcome *outcome, const char *working_dir,
                  const struct run_branch *branch);
