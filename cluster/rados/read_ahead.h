/* Reads ahead of those who go through an object in order. It fetches into a fixed number of
 * buffers, called windows. Any thread may call anything. */
#pragma once

#include "cluster/rados/object_store.h"

struct read_ahead;

int read_ahead_open(struct object_store *objects, struct read_ahead **out, vv_error *err);
void read_ahead_close(struct read_ahead *r); /* Accepts NULL. */

/* An object, as far as it has been written. */
struct read_ahead_source {
    const char *name;
    uint64_t identity; /* Differs whenever the bytes at an offset may. */
    uint64_t size;
};

/* Starts fetching the window that has `offset`, and those after it up to `count` in all. It does
 * less while other readers need the memory. */
void read_ahead_fetch(struct read_ahead *r, const struct read_ahead_source *source, uint64_t offset,
                      unsigned count);

/* Returns whether windows had all of the bytes. Waits for those that are on their way. */
bool read_ahead_read(struct read_ahead *r, uint64_t identity, uint64_t offset, void *out,
                     size_t len);

/* Frees the windows that nobody is reading from. */
void read_ahead_drop(struct read_ahead *r);
