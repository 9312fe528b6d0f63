/* Records who makes each change, and keeps the runs. fs/history/who.h reads what is recorded, and
 * docs/internals/filesystem.md says how it works. Any thread may call anything. */
#pragma once

#include "fs/core/actor_rows.h"

/* The sender of a request. */
struct sender {
    uint32_t uid;
    pid_t thread; /* As the daemon's /proc shows it, or 0 if that does not. */
};

/* Makes the sender the current actor of this thread. Hold no lock of the filesystem. */
void actors_act_for(struct fs *fs, struct sender sender);

/* The same for a write to a descriptor that `opener` opened. A server such as Samba opens a file as
 * its client's user, and leaves the writes to a pool of threads that have any user's credentials.
 * So the other threads of the opener's process write as the user that it was then. */
void actors_act_for_writer(struct fs *fs, struct sender sender, struct sender opener);

/* The innermost run that a process or thread is in, or 0. Hold no lock of the filesystem. */
uint32_t actors_run_of(struct fs *fs, pid_t thread);

/* Call it before committing a change to an inode, and store the result as the inode's actor.
 * Returns the number of the thread's current actor, which it stores if need be, and notes the inode
 * in the index of that actor's runs. Equal actors may get different numbers, as after a remount.
 *
 * A failure is logged and gives ACTOR_UNKNOWN, since it must not keep anyone from writing. */
uint32_t actors_record(struct fs *fs, uint64_t id);

/* An inode without history has no actor, so it matters who changes it only once there are runs. */
bool actors_are_wanted_for(struct fs *fs, uint64_t id);

/* Whether the run, or one within it, has changed an inode without history, which no undo can bring
 * back. This is kept only in memory, for recent runs that began since the filesystem was opened. */
bool actors_run_left_no_history(struct fs *fs, uint32_t run);

/* Whether the run is recent enough for a no from actors_run_left_no_history to be trusted. */
bool actors_run_is_remembered(struct fs *fs, uint32_t run);

/* Starts a run in the tree, and sets its number and start. Give it its name, and its program or
 * is_undo; its user is that of the thread's current actor, and it lies within that actor's run. The
 * thread then acts in the new run. -EINVAL if the name could be taken for a number or for "last".
 */
int actors_begin_run(struct fs *fs, struct run *run, vv_error *err);

/* Whether a run without an end still has its supervisor, on this machine. */
bool run_is_supervised(const struct run *run);

/* Whether the run was started in the tree that has those rows. */
bool run_is_of_tree(const struct run *run, const struct rows *rows);

/* Says that the run's command has exited. Later changes in the run are marked as such. A thread
 * that acts in the run goes back to the one around it. */
int actors_end_run(struct fs *fs, uint32_t number, int status, vv_error *err);
