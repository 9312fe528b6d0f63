#include "cluster/rados/read_ahead.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

#define ABANDONED_NS (500 * VV_NS_PER_MS)

enum {
    READ_AHEAD = 16
};

struct window {
    uint64_t identity;
    uint64_t offset;
    size_t len;
    uint8_t *bytes;
    rados_completion_t arrival; /* NULL if the window is free. */
    uint32_t readers;
    size_t served;
    int64_t used_ns;
};

struct read_ahead {
    pthread_mutex_t mu; /* Guards all but the bytes, which stay while a window has readers. */
    struct window all[READ_AHEAD];
};

struct read_ahead *read_ahead_new(void) {
    struct read_ahead *const w = calloc(1, sizeof *w);
    if (w) pthread_mutex_init(&w->mu, NULL);
    return w;
}

static void vacate(struct window *window) {
    if (!window->arrival) return;
    rados.aio_wait_for_complete(window->arrival);
    rados.aio_release(window->arrival);
    window->arrival = NULL;
}

void read_ahead_drop(struct read_ahead *w) {
    pthread_mutex_lock(&w->mu);
    for (struct window *window = w->all; window < w->all + READ_AHEAD; window++) {
        if (window->readers > 0) continue;
        vacate(window);
        free(window->bytes);
        window->bytes = NULL;
    }
    pthread_mutex_unlock(&w->mu);
}

void read_ahead_free(struct read_ahead *w) {
    if (!w) return;
    read_ahead_drop(w);
    pthread_mutex_destroy(&w->mu);
    free(w);
}

static struct window *find_locked(struct read_ahead *w, uint64_t identity, uint64_t offset) {
    for (struct window *window = w->all; window < w->all + READ_AHEAD; window++)
        if (window->arrival && window->identity == identity && window->offset <= offset &&
            offset < window->offset + window->len)
            return window;
    return NULL;
}

/* Taking one that is still to be read would have many readers fetch everything many times over. */
static struct window *find_spare_locked(struct read_ahead *w, int64_t now_ns) {
    struct window *oldest = NULL;
    for (struct window *window = w->all; window < w->all + READ_AHEAD; window++) {
        if (!window->arrival) return window;
        const bool is_done =
            window->served >= window->len || now_ns - window->used_ns > ABANDONED_NS;
        if (is_done && window->readers == 0 && (!oldest || window->used_ns < oldest->used_ns) &&
            rados.aio_is_complete(window->arrival))
            oldest = window;
    }
    return oldest;
}

/* Fetches from `offset` to the next multiple of a window. NULL if it cannot now. */
static struct window *fetch_locked(struct read_ahead *w, const struct window_source *source,
                                   uint64_t offset) {
    const int64_t now_ns = thread_now_ns();
    struct window *const window = find_spare_locked(w, now_ns);
    if (!window) return NULL;
    vacate(window);
    const uint64_t end = VV_MIN((offset / WINDOW_BYTES + 1) * WINDOW_BYTES, source->size);
    *window =
        (struct window){source->identity, offset, (size_t)(end - offset),
                        window->bytes ? window->bytes : malloc(WINDOW_BYTES), .used_ns = now_ns};
    rados_completion_t arrival = NULL;
    if (!window->bytes || rados.aio_create_completion2(NULL, NULL, &arrival) < 0) return NULL;
    if (rados.aio_read(source->io, source->name, arrival, (char *)window->bytes, window->len,
                       offset) < 0) {
        rados.aio_release(arrival);
        return NULL;
    }
    window->arrival = arrival;
    return window;
}

void read_ahead_fetch(struct read_ahead *w, const struct window_source *source, uint64_t offset,
                      unsigned count) {
    pthread_mutex_lock(&w->mu);
    for (; count > 0 && offset < source->size; count--) {
        const struct window *window = find_locked(w, source->identity, offset);
        if (!window) window = fetch_locked(w, source, offset);
        if (!window) break;
        offset = window->offset + window->len;
    }
    pthread_mutex_unlock(&w->mu);
}

/* Returns how many of the bytes one window had. */
static size_t read_some(struct read_ahead *w, uint64_t identity, uint64_t offset, uint8_t *out,
                        size_t len) {
    pthread_mutex_lock(&w->mu);
    struct window *const window = find_locked(w, identity, offset);
    if (window) window->readers++;
    pthread_mutex_unlock(&w->mu);
    if (!window) return 0;
    rados.aio_wait_for_complete(window->arrival);
    const bool has_come = rados.aio_get_return_value(window->arrival) == (int)window->len;
    const size_t skipped = (size_t)(offset - window->offset);
    const size_t taken = has_come ? VV_MIN(len, window->len - skipped) : 0;
    memcpy(out, window->bytes + skipped, taken);
    pthread_mutex_lock(&w->mu);
    window->readers--;
    window->served = has_come ? window->served + taken : window->len;
    window->used_ns = thread_now_ns();
    pthread_mutex_unlock(&w->mu);
    return taken;
}

bool read_ahead_read(struct read_ahead *w, uint64_t identity, uint64_t offset, void *out,
                     size_t len) {
    for (size_t done = 0, taken = 0; done < len; done += taken) {
        taken = read_some(w, identity, offset + done, (uint8_t *)out + done, len - done);
        if (taken == 0) return false;
    }
    return true;
}
