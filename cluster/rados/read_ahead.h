/* Reads ahead of those who go through an object in order, within a fixed amount of memory. Any
 * thread may call anything. */
#ifndef VARVE_CLUSTER_RADOS_READ_AHEAD_H
#define VARVE_CLUSTER_RADOS_READ_AHEAD_H

#include "base/macros.h"
#include "cluster/rados/object_store.h"

#define WINDOW_BYTES (2 * VV_MIB)

struct read_ahead;

struct read_ahead *read_ahead_new(void);    /* NULL if there is no memory. */
void read_ahead_free(struct read_ahead *w); /* Accepts NULL. */

/* A RADOS object, as far as it has been written. */
struct window_source {
    rados_ioctx_t io;
    const char *name;
    uint64_t identity; /* Differs whenever the bytes at an offset may. */
    uint64_t size;
};

/* Starts fetching the window that has `offset`, and those after it up to `count` in all. It does
 * less while other readers need the memory. */
void read_ahead_fetch(struct read_ahead *w, const struct window_source *source, uint64_t offset,
                      unsigned count);

/* Returns whether windows had all of the bytes. Waits for those that are on their way. */
bool read_ahead_read(struct read_ahead *w, uint64_t identity, uint64_t offset, void *out,
                     size_t len);

/* Frees the windows that nobody is reading from. */
void read_ahead_drop(struct read_ahead *w);

#endif
