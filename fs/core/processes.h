/* Finds out from /proc which program a process is, which programs are above it and which run it is
 * in, and remembers that for a bounded number of processes. Any thread may call anything.
 *
 * A process is in its parent's run. Since a process can lose its parents, `varve run` also gives it
 * a tag (base/run_tag.h). */
#pragma once

#include "base/run_tag.h"
#include "fs/core/actor.h"
#include "fs/core/proc_files.h"

struct processes;

/* Returns the run of a process that has this tag and real user, and whose parent is in the run
 * `inherited`, which may be 0. */
typedef uint32_t run_chooser(void *context, uint32_t inherited, uint64_t tag, uint32_t uid);

/* NULL if there is no memory. */
struct processes *processes_new(run_chooser *choose, void *context);
void processes_free(struct processes *all); /* Accepts NULL. */

/* Sets the programs and the run, of which a thread that cannot be seen has none. Returns the id of
 * its process, or 0. */
pid_t processes_describe(struct processes *all, pid_t thread, struct actor *out);

/* For a process whose run has changed. */
void processes_forget(struct processes *all, pid_t pid);
