#include "base/env/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/macros.h"

void descriptor_pool_init(struct descriptor_pool *pool, int dir_fd) {
    *pool = (struct descriptor_pool){.dir_fd = dir_fd};
    pthread_mutex_init(&pool->mu, NULL);
    list_init(&pool->idle);
}

void descriptor_pool_destroy(struct descriptor_pool *pool) {
    pthread_mutex_destroy(&pool->mu);
}

void descriptor_init(struct descriptor *d, int fd) {
    *d = (struct descriptor){.fd = fd, .users = fd >= 0};
    list_init(&d->idle);
}

static void leave_idle_locked(struct descriptor_pool *pool, struct descriptor *d) {
    if (!list_empty(&d->idle)) pool->idle_count--;
    list_remove(&d->idle);
}

/* Returns the descriptor for the caller to close once it has unlocked. */
static int detach_locked(struct descriptor_pool *pool, struct descriptor *d) {
    leave_idle_locked(pool, d);
    const int fd = d->fd;
    d->fd = -1;
    return fd;
}

int descriptor_acquire(struct descriptor_pool *pool, struct descriptor *d, const char *name,
                       vv_error *err) {
    pthread_mutex_lock(&pool->mu);
    leave_idle_locked(pool, d);
    d->users++;
    int fd = d->fd;
    pthread_mutex_unlock(&pool->mu);
    if (fd >= 0) return fd;

    /* O_NONBLOCK: a FIFO in a folder that is no store must not hang us. */
    const int opened = openat(pool->dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) {
        const int code = vv_fail_errno(err, "open %s", name);
        descriptor_release(pool, d);
        return code;
    }
    pthread_mutex_lock(&pool->mu);
    if (d->fd < 0) d->fd = opened;
    fd = d->fd;
    pthread_mutex_unlock(&pool->mu);
    if (fd != opened) close(opened);
    return fd;
}

void descriptor_release(struct descriptor_pool *pool, struct descriptor *d) {
    int evicted = -1;
    pthread_mutex_lock(&pool->mu);
    if (--d->users == 0 && d->fd >= 0) {
        list_append(&pool->idle, &d->idle);
        if (++pool->idle_count > DESCRIPTORS_MAX_IDLE)
            evicted = detach_locked(pool, VV_CONTAINER(pool->idle.next, struct descriptor, idle));
    }
    pthread_mutex_unlock(&pool->mu);
    if (evicted >= 0) close(evicted);
}

void descriptor_close(struct descriptor_pool *pool, struct descriptor *d) {
    pthread_mutex_lock(&pool->mu);
    const int fd = detach_locked(pool, d);
    pthread_mutex_unlock(&pool->mu);
    if (fd >= 0) close(fd);
}
