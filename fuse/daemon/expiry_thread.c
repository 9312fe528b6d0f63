#include "fuse/daemon/expiry_thread.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/cancel.h"
#include "base/log.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "fs/undo/expiry.h"
#include "table/gc.h"
#include "table/system_tables.h"

enum {
    REST_PER_WORK = 20,
    PRESSED_BYTES_PER_MS = 8 << 10,
};

struct expiry_thread {
    struct fs *fs;
    pthread_t thread;
    pthread_mutex_t mu;
    pthread_cond_t stopping;
    _Atomic bool is_stopping; /* Set under `mu`. */
};

static const char *probe(void *context) {
    return ((struct expiry_thread *)context)->is_stopping ? "the daemon is stopping" : NULL;
}

/* Returns false when it is time to stop. */
static bool rest(struct expiry_thread *t, int64_t duration_ns) {
    const int64_t deadline = thread_now_ns() + duration_ns;
    pthread_mutex_lock(&t->mu);
    while (!t->is_stopping && thread_wait_until(&t->stopping, &t->mu, deadline)) continue;
    pthread_mutex_unlock(&t->mu);
    return !t->is_stopping;
}

/* A round that frees much for its time is keeping up with a fast writer, which would outrun it if
 * it rested for long. */
static int64_t rest_after(int64_t work_ns, uint64_t discarded_bytes) {
    const bool is_pressed =
        discarded_bytes / PRESSED_BYTES_PER_MS > (uint64_t)(work_ns / VV_NS_PER_MS);
    return is_pressed ? work_ns : work_ns * REST_PER_WORK;
}

/* The store's own collector thins. A round finds nothing to read unless that has happened since the
 * last, so they can be frequent. */
static void *run(void *argument) {
    struct expiry_thread *const t = argument;
    struct varve *const db = fs_rows(t->fs)->db;
    struct expiry memory = {0};
    int last_status = 0;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    cancel_begin(probe, t);
    for (int64_t rest_ns = 0;;) {
        const int64_t period_ns = VV_MIN(gc_period_ns(system_store(db)), GC_WATCH_NS);
        if (!rest(t, VV_MAX(period_ns, rest_ns))) break;
        if (system_is_read_only(db) || system_tables_are_remote(db)) continue;
        vv_error err;
        const int64_t start_ns = thread_now_ns();
        const int status =
            expiry_run(t->fs, &memory, EXPIRY_DROPS_INODES | EXPIRY_MAY_POSTPONE, &err);
        rest_ns = rest_after(thread_now_ns() - start_ns, status < 0 ? 0 : memory.discarded_bytes);
        if (status < 0 && status != last_status && status != -ECANCELED)
            vv_log(VV_LOG_ERROR, "%s", err.msg);
        last_status = status;
    }
    cancel_end();
    expiry_free(&memory);
    return NULL;
}

static void destroy(struct expiry_thread *t) {
    pthread_cond_destroy(&t->stopping);
    pthread_mutex_destroy(&t->mu);
    free(t);
}

int expiry_thread_start(struct fs *fs, struct expiry_thread **out, vv_error *err) {
    struct expiry_thread *const t = calloc(1, sizeof *t);
    if (!t) return vv_fail_memory(err);
    t->fs = fs;
    pthread_mutex_init(&t->mu, NULL);
    pthread_cond_init(&t->stopping, NULL);
    if (thread_start(&t->thread, "varve-expiry", run, t, err) < 0) {
        destroy(t);
        return vv_error_code(err);
    }
    *out = t;
    return 0;
}

void expiry_thread_stop(struct expiry_thread *t) {
    if (!t) return;
    pthread_mutex_lock(&t->mu);
    t->is_stopping = true;
    pthread_cond_signal(&t->stopping);
    pthread_mutex_unlock(&t->mu);
    pthread_join(t->thread, NULL);
    destroy(t);
}
