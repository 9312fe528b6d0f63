/* Asks /proc about a process or a thread. Any thread may call anything.
 *
 * A process waits for its request to be answered, and may hold the kernel's locks meanwhile. So
 * these read only files that take none, unless they say otherwise. If /proc belongs to another pid
 * namespace, whose ids would lead to the wrong processes, they see no process at all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "fs/core/program_name.h"

/* Returns a descriptor that stays bound to this very process, even if its id is reused; or -1. */
int process_open_file(pid_t pid, const char *name);

/* Fills the rest of `out` with zeros. False if the process has gone. */
bool process_read_comm(int comm_fd, char out[static PROGRAM_COMM_SIZE]);

struct process_status { /* Zeroed if it cannot be seen. */
    pid_t process;      /* Differs from a thread's own id. */
    pid_t parent;
    bool is_fork; /* It is known to have done no exec since it was forked. */
};

struct process_status process_status(pid_t thread);

/* Is quicker, and also tells `is_fork`, but waits while the process is in an exec. So it is only
 * for the sender of a change. Any other could be closing a file there, and waiting for that very
 * sender. */
struct process_status process_status_of_sender(pid_t thread);

bool process_is_alive(pid_t pid);     /* A zombie is not. */
uint32_t process_real_uid(pid_t pid); /* UINT32_MAX if it cannot be seen. */

/* These two are 0 if the process has none, or cannot be seen. */
uint64_t process_tag(pid_t pid);
pid_t process_parent(pid_t pid);

/* Whether it is in our pid namespace, so that an id means the same process to both of us. */
bool process_shares_our_pids(pid_t pid);
