/* Runs a command in a run, with three processes:
 * - The caller stands in for the command towards the shell. It passes signals on, stops when the
 *   command stops, and returns when the command has exited.
 * - Its child, the supervisor, begins and ends the run. As a child subreaper it adopts whatever
 *   daemonizes, and stays until the last of that has ended. It has a session of its own, no
 *   descriptor of the caller's, and / as its working directory.
 * - The supervisor's child is the command. It stays in the caller's process group, so that the
 *   terminal and the shell's job control reach it directly. */
#pragma once

#include "tools/history/run_mount.h"

struct run_outcome {
    int status;         /* As in struct run. */
    bool has_survivors; /* Some process of the run has outlived the command. */
};

/* Give `begin` its name and program. This sets its tag and number.
 * The process is left in /, with SIGPIPE and SIGTTOU blocked so that it can still print. */
int supervisor_run(const struct run_mount *mount, struct run_begin *begin, char *const argv[],
                   struct run_outcome *out, vv_error *err);

/* Ends the process as the command was ended. It flushes no stream. */
_Noreturn void supervisor_exit_as(int status);
