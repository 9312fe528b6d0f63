#include "cluster/rados/read_ahead.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

#define WINDOW_BYTES (2 * VV_MIB)
#define ABANDONED_NS (500 * VV_NS_PER_MS)

enum {
    WINDOWS = 16
};

struct window {
    uint64_t identity;
    uint64_t offset;
    size_t len;
    uint8_t *bytes;
    struct completion *fetch; /* NULL if the window is free. */
    uint32_t readers;
    size_t served;
    int64_t used_ns;
};

struct read_ahead {
    struct object_store *objects;
    pthread_mutex_t mu; /* Guards all but the bytes, which stay while a window has readers. */
    struct window all[WINDOWS];
};

int read_ahead_open(struct object_store *objects, struct read_ahead **out, vv_error *err) {
    struct read_ahead *const r = calloc(1, sizeof *r);
    if (!r) return vv_fail_memory(err);
    r->objects = objects;
    pthread_mutex_init(&r->mu, NULL);
    *out = r;
    return 0;
}

static void vacate(struct window *window) {
    if (!window->fetch) return;
    (void)completion_wait(window->fetch);
    completion_free(window->fetch);
    window->fetch = NULL;
}

void read_ahead_drop(struct read_ahead *r) {
    pthread_mutex_lock(&r->mu);
    for (struct window *window = r->all; window < r->all + WINDOWS; window++) {
        if (window->readers > 0) continue;
        vacate(window);
        free(window->bytes);
        window->bytes = NULL;
    }
    pthread_mutex_unlock(&r->mu);
}

void read_ahead_close(struct read_ahead *r) {
    if (!r) return;
    read_ahead_drop(r);
    pthread_mutex_destroy(&r->mu);
    free(r);
}

static struct window *find_locked(struct read_ahead *r, uint64_t identity, uint64_t offset) {
    for (struct window *window = r->all; window < r->all + WINDOWS; window++)
        if (window->fetch && window->identity == identity && window->offset <= offset &&
            offset < window->offset + window->len)
            return window;
    return NULL;
}

/* A window that is still to be read is not taken, or readers would keep evicting each other. */
static struct window *find_spare_locked(struct read_ahead *r, int64_t now_ns) {
    struct window *oldest = NULL;
    for (struct window *window = r->all; window < r->all + WINDOWS; window++) {
        if (!window->fetch) return window;
        const bool is_done =
            window->served >= window->len || now_ns - window->used_ns > ABANDONED_NS;
        if (is_done && window->readers == 0 && (!oldest || window->used_ns < oldest->used_ns) &&
            completion_is_done(window->fetch))
            oldest = window;
    }
    return oldest;
}

/* Fetches from `offset` to the next multiple of a window. NULL if it cannot now. */
static struct window *fetch_locked(struct read_ahead *r, const struct read_ahead_source *source,
                                   uint64_t offset) {
    const int64_t now_ns = thread_now_ns();
    struct window *const window = find_spare_locked(r, now_ns);
    if (!window) return NULL;
    vacate(window);
    const uint64_t end = VV_MIN((offset / WINDOW_BYTES + 1) * WINDOW_BYTES, source->size);
    *window =
        (struct window){source->identity, offset, (size_t)(end - offset),
                        window->bytes ? window->bytes : malloc(WINDOW_BYTES), .used_ns = now_ns};
    if (window->bytes)
        (void)object_store_start_read(r->objects, source->name, offset, window->bytes, window->len,
                                      &window->fetch);
    return window->fetch ? window : NULL;
}

void read_ahead_fetch(struct read_ahead *r, const struct read_ahead_source *source, uint64_t offset,
                      unsigned count) {
    pthread_mutex_lock(&r->mu);
    for (; count > 0 && offset < source->size; count--) {
        const struct window *window = find_locked(r, source->identity, offset);
        if (!window) window = fetch_locked(r, source, offset);
        if (!window) break;
        offset = window->offset + window->len;
    }
    pthread_mutex_unlock(&r->mu);
}

/* Returns how many of the bytes one window had. */
static size_t read_some(struct read_ahead *r, uint64_t identity, uint64_t offset, uint8_t *out,
                        size_t len) {
    pthread_mutex_lock(&r->mu);
    struct window *const window = find_locked(r, identity, offset);
    if (window) window->readers++;
    pthread_mutex_unlock(&r->mu);
    if (!window) return 0;
    const bool has_come = completion_wait(window->fetch) == (int)window->len;
    const size_t skipped = (size_t)(offset - window->offset);
    const size_t taken = has_come ? VV_MIN(len, window->len - skipped) : 0;
    memcpy(out, window->bytes + skipped, taken);
    pthread_mutex_lock(&r->mu);
    window->readers--;
    window->served = has_come ? window->served + taken : window->len;
    window->used_ns = thread_now_ns();
    pthread_mutex_unlock(&r->mu);
    return taken;
}

bool read_ahead_read(struct read_ahead *r, uint64_t identity, uint64_t offset, void *out,
                     size_t len) {
    for (size_t done = 0, taken = 0; done < len; done += taken) {
        taken = read_some(r, identity, offset + done, (uint8_t *)out + done, len - done);
        if (taken == 0) return false;
    }
    return true;
}
