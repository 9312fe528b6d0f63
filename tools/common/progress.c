#include "tools/common/progress.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/size.h"
#include "base/thread.h"

#define CLEAR_LINE "\r\033[K"

enum {
    QUIET_MS = 1000,
    REDRAW_MS = 200,
};

static void draw_locked(struct progress *p) {
    const uint64_t items = p->shown_items;
    const uint64_t bytes = p->shown_bytes;
    fprintf(stderr, CLEAR_LINE "%s: ", p->activity);
    if (!p->noun) {
        fprintf(stderr, "%" PRId64 " s", (thread_now_ns() - p->started_ns) / VV_NS_PER_S);
        if (items > 0) fprintf(stderr, ", %" PRIu64 " paths", items);
    } else if (p->total.items == 0) {
        fprintf(stderr, "%" PRIu64 " %s, %s", items, p->noun, size_format(bytes).text);
    } else {
        fprintf(stderr, "%" PRIu64 " of %" PRIu64 " %s, %s of %s", items, p->total.items, p->noun,
                size_format(VV_MIN(bytes, p->total.bytes)).text, size_format(p->total.bytes).text);
    }
    p->is_on_screen = true;
    p->next_ns = thread_now_ns() + REDRAW_MS * VV_NS_PER_MS;
}

static void *keep_drawing(void *argument) {
    struct progress *const p = argument;
    pthread_mutex_lock(&p->mu);
    while (!p->has_ended) {
        if (thread_now_ns() >= p->next_ns) draw_locked(p);
        thread_wait_until(&p->changed, &p->mu, p->next_ns);
    }
    pthread_mutex_unlock(&p->mu);
    return NULL;
}

void progress_start_counting(struct progress *p, const char *activity, const char *noun,
                             struct amount total) {
    const int64_t now = thread_now_ns();
    *p = (struct progress){.activity = activity,
                           .noun = noun,
                           .total = total,
                           .started_ns = now,
                           .mu = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER,
                           .next_ns = now + QUIET_MS * VV_NS_PER_MS};
    if (!isatty(STDERR_FILENO)) return;
    vv_error ignored; /* The work does not depend on its being shown. */
    p->is_running = thread_start(&p->thread, "progress", keep_drawing, p, &ignored) == 0;
    if (!p->is_running || !noun) return;
    pthread_mutex_lock(&p->mu);
    draw_locked(p);
    pthread_cond_signal(&p->changed);
    pthread_mutex_unlock(&p->mu);
}

void progress_start(struct progress *p, const char *activity) {
    progress_start_counting(p, activity, NULL, (struct amount){0});
}

/* An export calls this for every cell, so it takes no lock. */
void progress_set(struct progress *p, uint64_t items, uint64_t bytes) {
    p->done = (struct amount){items, bytes};
    atomic_store_explicit(&p->shown_items, items, memory_order_relaxed);
    atomic_store_explicit(&p->shown_bytes, bytes, memory_order_relaxed);
}

void progress_within_item(struct progress *p, uint64_t more_bytes) {
    p->shown_bytes += more_bytes;
}

void progress_finish_item(struct progress *p, uint64_t bytes) {
    progress_set(p, p->done.items + 1, p->done.bytes + bytes);
}

void progress_pause(struct progress *p) {
    if (!p->is_running) return;
    pthread_mutex_lock(&p->mu);
    if (p->is_on_screen) fputs(CLEAR_LINE, stderr);
    p->is_on_screen = false;
}

void progress_resume(struct progress *p) {
    if (!p->is_running) return;
    p->next_ns = thread_now_ns() + QUIET_MS * VV_NS_PER_MS;
    pthread_mutex_unlock(&p->mu);
}

void progress_end(struct progress *p) {
    if (!p->is_running) return;
    progress_pause(p);
    p->has_ended = true;
    pthread_cond_signal(&p->changed);
    progress_resume(p);
    pthread_join(p->thread, NULL);
    p->is_running = false;
}
