#include "fs/core/fence.h"

void fence_init(struct fence *f) {
    pthread_mutex_init(&f->mu, NULL);
    pthread_cond_init(&f->lowered, NULL);
}

void fence_destroy(struct fence *f) {
    pthread_cond_destroy(&f->lowered);
    pthread_mutex_destroy(&f->mu);
}

void fence_raise(struct fence *f, fence_test *covers, const void *context) {
    pthread_mutex_lock(&f->mu);
    f->covers = covers;
    f->context = context;
    f->is_up = true;
    pthread_mutex_unlock(&f->mu);
}

void fence_lower(struct fence *f) {
    pthread_mutex_lock(&f->mu);
    f->is_up = false;
    pthread_cond_broadcast(&f->lowered);
    pthread_mutex_unlock(&f->mu);
}

bool fence_covers(struct fence *f, struct fs_name name) {
    if (!f->is_up) return false;
    pthread_mutex_lock(&f->mu);
    const bool answer = f->is_up && f->covers(f->context, name);
    pthread_mutex_unlock(&f->mu);
    return answer;
}

void fence_wait(struct fence *f) {
    pthread_mutex_lock(&f->mu);
    while (f->is_up) pthread_cond_wait(&f->lowered, &f->mu);
    pthread_mutex_unlock(&f->mu);
}
