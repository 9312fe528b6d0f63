/* Makes one process the only writer of a directory, on all the machines that reach it. The kernel,
 * or the file server, lets go when that process dies. docs/internals/store.md has the protocol. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/env/directory.h"
#include "base/error.h"

/* The file that is locked. It holds the last writer's fencing token, and is never removed. */
#define DIR_LOCK_FILE "varve.lock"
/* The file in which a writer says who it is. */
#define DIR_LOCK_NOTE "varve.owner"

enum dir_lock_kind {
    DIR_LOCK_WRITER,
    DIR_LOCK_READER,      /* Keeps a writer out, but not other readers. */
    DIR_LOCK_SOLE_READER, /* Keeps out this machine's readers too, and so can be upgraded. */
};

struct fencing_token {
    char text[sizeof "held 0123456789abcdef\n"];
};

struct dir_lock {
    int dir_fd;
    enum volume_kind volume;
    /* Our token is stored in the file. The next three no longer change then. */
    _Atomic bool has_token;
    int fd;                     /* Of the locked file, or -1. */
    enum dir_lock_kind kind;    /* As it was taken. */
    bool is_provisional;        /* There is no DIR_LOCK_FILE yet, so `fd` is the store's root. */
    struct fencing_token token; /* Until ours is stored, the one that we found. */
    _Atomic bool is_lost;
    pthread_mutex_t token_mu;
};

/* Borrows `dir_fd`, which must be closed after dir_lock_destroy to let go of all. */
void dir_lock_init(struct dir_lock *lock, int dir_fd);
void dir_lock_destroy(struct dir_lock *lock);

/* Changes nothing in the directory, except that on a network share a writer fences an earlier one
 * that never unlocked. After `wait_ms`, fails with -EBUSY and quotes the writer's note. A writer
 * gets -ENOLCK where no lock would reach the other machines; a reader goes on without. */
int dir_lock_take(struct dir_lock *lock, enum dir_lock_kind kind, uint32_t wait_ms, vv_error *err);

/* Turns a sole reader into a writer, without letting go. After a failure it is still a reader. */
int dir_lock_upgrade(struct dir_lock *lock, vv_error *err);

/* A writer calls this, from any thread, before each change and after each sync. The first call
 * stores its token. -EIO, from then on, once a file server has given the lock to another. */
int dir_lock_confirm(struct dir_lock *lock, vv_error *err);

/* Whether the last writer never let go, and our token is not stored yet. It has most likely been
 * killed, but may be alive on a machine that was cut off. */
bool dir_lock_has_unfenced_writer(const struct dir_lock *lock);

/* The same as dir_lock_confirm without asking the server, for the calls that a later confirmation
 * covers. */
int dir_lock_check(const struct dir_lock *lock, vv_error *err);

/* Writes the note to `fd`. `purpose` may be NULL. */
void dir_lock_write_note(const struct dir_lock *lock, int fd, const char *purpose);

/* Opens the locked file for writing, to show another process that this one may write the store. It
 * changes nothing, and returns -1 if it fails. */
int dir_lock_open_proof(int dir_fd);

/* Whether `fd`, which may be -1 or any file at all, is such a descriptor for that directory. */
bool dir_lock_is_proof(int dir_fd, int fd);
