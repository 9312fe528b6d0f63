#include "tools/common/spinner.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/thread.h"
#include "tools/common/progress.h"

enum {
    TICK_MS = 1000
};

static void put_off_locked(struct spinner *t) {
    t->next_ns = thread_now_ns() + TICK_MS * VV_NS_PER_MS;
}

static void *tick(void *argument) {
    struct spinner *const t = argument;
    pthread_mutex_lock(&t->mu);
    while (!t->has_ended) {
        if (thread_now_ns() >= t->next_ns) {
            fprintf(stderr, PROGRESS_CLEAR_LINE "%s: %" PRId64 " s", t->activity,
                    (thread_now_ns() - t->started_ns) / VV_NS_PER_S);
            if (t->paths) fprintf(stderr, ", %" PRIu64 " paths", t->paths);
            t->is_on_screen = true;
            put_off_locked(t);
        }
        thread_wait_until(&t->ended, &t->mu, t->next_ns);
    }
    pthread_mutex_unlock(&t->mu);
    return NULL;
}

void spinner_start(struct spinner *t, const char *activity) {
    *t = (struct spinner){.activity = activity, .started_ns = thread_now_ns()};
    pthread_mutex_init(&t->mu, NULL);
    pthread_cond_init(&t->ended, NULL);
    put_off_locked(t);
    vv_error ignored; /* The work does not depend on its being shown. */
    t->is_running =
        isatty(STDERR_FILENO) && thread_start(&t->thread, "ticker", tick, t, &ignored) == 0;
}

void spinner_count(struct spinner *t, uint64_t paths) {
    pthread_mutex_lock(&t->mu);
    t->paths = paths;
    pthread_mutex_unlock(&t->mu);
}

void spinner_pause(struct spinner *t) {
    pthread_mutex_lock(&t->mu);
    if (t->is_on_screen) fputs(PROGRESS_CLEAR_LINE, stderr);
    t->is_on_screen = false;
}

void spinner_resume(struct spinner *t) {
    put_off_locked(t);
    pthread_mutex_unlock(&t->mu);
}

void spinner_end(struct spinner *t) {
    spinner_pause(t);
    t->has_ended = true;
    pthread_cond_signal(&t->ended);
    spinner_resume(t);
    if (t->is_running) pthread_join(t->thread, NULL);
    pthread_cond_destroy(&t->ended);
    pthread_mutex_destroy(&t->mu);
}
