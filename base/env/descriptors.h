/* Lets any number of files be read through a bounded number of descriptors. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/list.h"

enum {
    DESCRIPTORS_MAX_IDLE = 256
};

struct descriptor_pool {
    int dir_fd;
    pthread_mutex_t mu; /* Guards the rest, and the pool's descriptors. */
    struct link idle;   /* Open but unused, longest first. */
    uint32_t idle_count;
};

struct descriptor {
    int fd; /* -1 while it is closed. */
    uint32_t users;
    struct link idle;
};

void descriptor_pool_init(struct descriptor_pool *pool, int dir_fd);
void descriptor_pool_destroy(struct descriptor_pool *pool);

/* With an open `fd`, it starts in use, and so stays open until descriptor_close. */
void descriptor_init(struct descriptor *d, int fd);

/* Returns the descriptor, opening `name` for reading if need be. It is good until released. */
int descriptor_acquire(struct descriptor_pool *pool, struct descriptor *d, const char *name,
                       vv_error *err);
void descriptor_release(struct descriptor_pool *pool, struct descriptor *d);
void descriptor_close(struct descriptor_pool *pool, struct descriptor *d);
