/* Takes requests from a descriptor and serves them, in the leader/followers pattern. Waking a
 * thread costs more than most requests do, so the leader serves them all itself, and polls for a
 * moment before it sleeps. A follower takes over only when a request is slow. See
 * docs/internals/filesystem.md. */
#pragma once

#include "base/error.h"

enum {
    LOOP_MAX_THREADS = 32
};

/* Each thread has a zeroed buffer of `buffer_bytes`, which it passes to the three functions. */
struct loop_source {
    int fd; /* Readable when there is a request. */
    void *context;
    size_t buffer_bytes;
    /* Never blocks. Returns above 0 for a request, -EAGAIN for none yet, and 0 at the end. */
    int (*receive)(void *context, void *buffer);
    void (*serve)(void *context, void *buffer);
    void (*release)(void *buffer); /* Frees what receive has left in it. */
};

struct loop;

int loop_start(const struct loop_source *source, struct loop **out, vv_error *err);

int loop_end_fd(const struct loop *l); /* Readable once the source has ended. */

/* Waits for the requests in progress, and frees the loop. Fails if receiving did. */
int loop_stop(struct loop *l, vv_error *err);

/* For `serve` to call before work that is sure to block, so that others need not wait for the
 * watchdog to notice. */
void loop_hand_over(void);
