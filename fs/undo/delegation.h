/* Delegates the steps of a plan to the command, which takes them through the mount so that watchers
 * get inotify events.
 *
 * The kernel raises those only for calls that pass through it, but no one call makes a tree appear
 * whole, or sets owner, mode and xattrs at once. So for each step the command makes the call that
 * raises the right event, and the daemon answers that request by taking the step:
 * - STEP_INSTALL and STEP_LINK: rename, from the staging name in the same directory
 * - STEP_MOVE: rename
 * - STEP_REMOVE: unlink or rmdir
 * - STEP_ATTRIBUTES: utimensat
 *
 * The staging name is random, resolves only for the command, and is never stored or listed. The
 * command first looks up that name with DELEGATION_HELLO after it. That tells us its thread, and
 * the answer, EISCONN, tells it that it has the right mount. A command outside our pid namespace
 * gets no such answer: there every thread has the id 0, so another program's call could pass for a
 * step.
 *
 * Another user must never get hold of a staged copy: they could fill it beyond their quota, or
 * link or move something into it that is then deleted with it. So their STEP_INSTALL is taken
 * already when the kernel looks the staging name up. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/core/actor.h"
#include "fs/undo/step.h"

#define STAGING_NAME_SIZE sizeof ".varve-staged-0123456789abcdef"
#define DELEGATION_HELLO "-hello"

struct delegation {
    struct fs *fs;
    atomic_bool is_open; /* Spares every other request the lock. */

    pthread_mutex_t mu; /* Guards the rest, and is held while a step is taken. */
    char name[STAGING_NAME_SIZE];
    bool has_hello;
    pid_t thread;
    bool has_actor;
    struct actor actor; /* The planner's, whose changes the steps are. */
    struct step *steps;
    size_t count; /* Cut short after the first step that fails. */
    size_t tried;
    bool has_taken_next; /* At its lookup. It counts as tried once the rename has come. */
};

void delegation_init(struct delegation *h, struct fs *fs);
void delegation_destroy(struct delegation *h);

/* ---- For the planner's thread ---- */

/* Borrows the steps until delegation_close, and gives the staging name. */
int delegation_open(struct delegation *h, struct step *steps, size_t count,
                    char name[static STAGING_NAME_SIZE], vv_error *err);

size_t delegation_close(struct delegation *h); /* Returns how many steps were tried. */

/* ---- For requests, from any thread. Each returns 0 if the request has nothing to do with the
 * steps; and else 1, or the errno to answer it with. ---- */

int delegation_lookup(struct delegation *h, pid_t thread, struct fs_name name, struct fs_attr *out);
int delegation_rename(struct delegation *h, pid_t thread, struct fs_name from, struct fs_name to);
int delegation_remove(struct delegation *h, pid_t thread, struct fs_name name);
int delegation_setattr(struct delegation *h, pid_t thread, uint64_t id);

/* Whether the thread's next step changes a name in this directory. */
bool delegation_is_changing(struct delegation *h, pid_t thread, uint64_t dir);
