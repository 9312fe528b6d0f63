/* Threads that do the first half of a job's items ahead of the thread that finishes them in order.
 */
#ifndef VARVE_BASE_THREAD_POOL_H
#define VARVE_BASE_THREAD_POOL_H

#include "base/error.h"

enum {
    CREW_MAX_ITEMS = 128
};

struct crew_job {
    void *context;
    size_t count;
    void (*prepare)(void *context, size_t item); /* On any thread. */
    int (*finish)(void *context, size_t item, vv_error *err);
};

struct crew;

enum crew_work {
    CREW_COMPUTES, /* One thread for each further processor, up to a few. */
    CREW_WAITS,    /* Those few, whatever the processors. */
};

/* No thread starts before there is work. NULL if there is no memory. */
struct crew *crew_new(enum crew_work work);
void crew_free(struct crew *c); /* Accepts NULL. */

/* Stops at the first failure, when later items may have been prepared. The caller does all the work
 * itself if the crew is NULL or busy. */
int crew_run(struct crew *c, const struct crew_job *job, vv_error *err);

#endif
