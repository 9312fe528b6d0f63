#include "fs/undo/delegation.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "fs/history/links.h"

void delegation_init(struct delegation *h, struct fs *fs) {
    *h = (struct delegation){.fs = fs};
    pthread_mutex_init(&h->mu, NULL);
}

void delegation_destroy(struct delegation *h) {
    pthread_mutex_destroy(&h->mu);
}

int delegation_open(struct delegation *h, struct step *steps, size_t count,
                    char name[static STAGING_NAME_SIZE], vv_error *err) {
    uint64_t token;
    if (getentropy(&token, sizeof token) < 0) return vv_fail_errno(err, "make a staging name");
    (void)snprintf(name, STAGING_NAME_SIZE, ".varve-staged-%016" PRIx64, token);
    pthread_mutex_lock(&h->mu);
    memcpy(h->name, name, sizeof h->name);
    h->has_hello = false;
    h->has_actor = actor_current() != NULL;
    if (h->has_actor) h->actor = *actor_current();
    h->steps = steps;
    h->count = count;
    h->tried = 0;
    h->has_taken_next = false;
    h->is_open = true;
    pthread_mutex_unlock(&h->mu);
    return 0;
}

size_t delegation_close(struct delegation *h) {
    pthread_mutex_lock(&h->mu);
    const size_t tried = h->tried + h->has_taken_next;
    h->is_open = false;
    h->steps = NULL;
    h->count = 0;
    pthread_mutex_unlock(&h->mu);
    return tried;
}

/* Returns the thread's next step, with the lock held; or NULL. */
static struct step *lock_next_step(struct delegation *h, pid_t thread) {
    if (!h->is_open) return NULL;
    pthread_mutex_lock(&h->mu);
    if (h->has_hello && h->thread == thread && h->tried < h->count) return &h->steps[h->tried];
    pthread_mutex_unlock(&h->mu);
    return NULL;
}

static void take_locked(struct delegation *h, struct step *step) {
    if (h->has_taken_next) return;
    actor_set_current(h->has_actor ? &h->actor : NULL);
    step_take(h->fs, step);
    h->has_taken_next = true;
}

/* A failed step is answered with ECANCELED, and keeps the real cause. If the kernel were told
 * ESTALE, it would repeat the call as an ordinary one. */
static int take_and_unlock(struct delegation *h, struct step *step, bool is_asked_for) {
    int rc = 0;
    if (is_asked_for) {
        take_locked(h, step);
        h->has_taken_next = false;
        h->tried++;
        if (step->outcome < 0) h->count = h->tried;
        rc = step->outcome < 0 ? -ECANCELED : 1;
    }
    pthread_mutex_unlock(&h->mu);
    return rc;
}

static bool is_staged_at(const struct delegation *h, const struct step *step, struct fs_name name) {
    return (step->kind == STEP_INSTALL || step->kind == STEP_LINK) &&
           same_name(name, (struct fs_name){step->dir, h->name});
}

static bool accept_hello(struct delegation *h, pid_t thread, const char *name) {
    const size_t len = sizeof h->name - 1;
    if (!h->is_open || thread == 0 || strlen(name) <= len ||
        strcmp(name + len, DELEGATION_HELLO) != 0)
        return false;
    pthread_mutex_lock(&h->mu);
    const bool is_hello = !h->has_hello && memcmp(name, h->name, len) == 0;
    if (is_hello) {
        h->has_hello = true;
        h->thread = thread;
    }
    pthread_mutex_unlock(&h->mu);
    return is_hello;
}

int delegation_lookup(struct delegation *h, pid_t thread, struct fs_name name,
                      struct fs_attr *out) {
    if (accept_hello(h, thread, name.name)) return -EISCONN;
    struct step *const step = lock_next_step(h, thread);
    if (!step) return 0;
    int rc = 0;
    if (is_staged_at(h, step, name)) {
        if (step->user && step->kind == STEP_INSTALL) take_locked(h, step);
        rc =
            step->outcome < 0 || fs_getattr(h->fs, fs_live(step->source), out) < 0 ? -ECANCELED : 1;
    } else if (h->has_taken_next && same_name(name, step_name(step))) {
        rc = -ENOENT; /* The kernel raises no event for a rename between two names of one inode. */
    }
    pthread_mutex_unlock(&h->mu);
    return rc;
}

int delegation_rename(struct delegation *h, pid_t thread, struct fs_name from, struct fs_name to) {
    struct step *const step = lock_next_step(h, thread);
    if (!step) return 0;
    const bool is_source = step->kind == STEP_MOVE ? same_name(from, step_old_name(step))
                                                   : is_staged_at(h, step, from);
    return take_and_unlock(h, step, is_source && same_name(to, step_name(step)));
}

int delegation_remove(struct delegation *h, pid_t thread, struct fs_name name) {
    struct step *const step = lock_next_step(h, thread);
    if (!step) return 0;
    return take_and_unlock(h, step, step->kind == STEP_REMOVE && same_name(name, step_name(step)));
}

int delegation_setattr(struct delegation *h, pid_t thread, uint64_t id) {
    struct step *const step = lock_next_step(h, thread);
    if (!step) return 0;
    return take_and_unlock(h, step, step->kind == STEP_ATTRIBUTES && step->expected.attr.id == id);
}

bool delegation_is_changing(struct delegation *h, pid_t thread, uint64_t dir) {
    const struct step *const step = lock_next_step(h, thread);
    if (!step) return false;
    const bool is_changing =
        step->kind != STEP_ATTRIBUTES && (step->dir == dir || step->old_dir == dir);
    pthread_mutex_unlock(&h->mu);
    return is_changing;
}
