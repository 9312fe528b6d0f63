#include "fuse/kernel/purge_watch.h"

#include <stdlib.h>

#include "base/thread.h"
#include "table/system_tables.h"

#define POLL_NS VV_NS_PER_S

struct purge_watch {
    struct varve *db;
    struct mounts *mounts;
    uint64_t last_erasure; /* The thread's own. */
    pthread_t thread;
    bool is_running;

    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_stopping;
};

static void *run(void *argument) {
    struct purge_watch *const w = argument;
    pthread_mutex_lock(&w->mu);
    while (!w->is_stopping) {
        if (thread_wait_until(&w->changed, &w->mu, thread_now_ns() + POLL_NS)) continue;
        pthread_mutex_unlock(&w->mu);
        vv_error ignored; /* The next look finds the same change. */
        if (system_follow_erasures(w->db, &w->last_erasure, &ignored) > 0)
            mounts_invalidate_past(w->mounts);
        pthread_mutex_lock(&w->mu);
    }
    pthread_mutex_unlock(&w->mu);
    return NULL;
}

int purge_watch_start(struct varve *db, struct mounts *mounts, struct purge_watch **out,
                      vv_error *err) {
    struct purge_watch *const w = malloc(sizeof *w);
    if (!w) return vv_fail_memory(err);
    *w = (struct purge_watch){.db = db, .mounts = mounts};
    pthread_mutex_init(&w->mu, NULL);
    pthread_cond_init(&w->changed, NULL);
    w->is_running = system_follow_erasures(db, &w->last_erasure, err) >= 0 &&
                    thread_start(&w->thread, "varve-purges", run, w, err) == 0;
    if (!w->is_running) {
        purge_watch_stop(w);
        return vv_error_code(err);
    }
    *out = w;
    return 0;
}

void purge_watch_stop(struct purge_watch *w) {
    if (!w) return;
    pthread_mutex_lock(&w->mu);
    w->is_stopping = true;
    pthread_cond_signal(&w->changed);
    pthread_mutex_unlock(&w->mu);
    if (w->is_running) pthread_join(w->thread, NULL);
    pthread_cond_destroy(&w->changed);
    pthread_mutex_destroy(&w->mu);
    free(w);
}
