/* Keeps reads on a local disk, in a ring that overwrites the oldest. Only a read of the same offset
 * and length hits, which is enough, since a block or blob is always read whole. Whatever goes wrong
 * with the disk is a miss. Any thread may call anything. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct disk_cache;

/* Its file has no name, so it goes with the process. */
int disk_cache_open(const char *dir, uint64_t bytes, struct disk_cache **out, vv_error *err);
void disk_cache_close(struct disk_cache *c); /* Accepts NULL. */

/* `object` must differ whenever the bytes at an offset may. A miss may leave anything in `out`. */
bool disk_cache_get(struct disk_cache *c, uint64_t object, uint64_t offset, void *out, size_t len);
void disk_cache_put(struct disk_cache *c, uint64_t object, uint64_t offset, vv_slice bytes);

void disk_cache_drop(struct disk_cache *c);
