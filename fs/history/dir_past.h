/* Which directory stands for a live one at a past time. It is the one that had its path then, so
 * that the past outlasts deleting and making it again. If there was none, or that one is now above
 * it, it is the directory itself, wherever it was. paths.h has the conventions. */
#pragma once

#include "fs/history/paths.h"

struct cache;
struct moment_filter;

struct dir_past {
    const struct rows *rows;
    uint64_t id;
    struct buf path; /* Its present one, as a string. */

    /* The opener may set these, for dir_moments.h. No other directory may have the same object. */
    struct cache *cache;
    uint64_t cache_object;
    const struct moment_filter *filter;
};

/* Returns 1, or 0 if the directory has been deleted. Close it in any case. */
int dir_past_open(const struct rows *rows, uint64_t id, struct dir_past *out, vv_error *err);
void dir_past_close(struct dir_past *d);

static inline const char *dir_past_path(const struct dir_past *d) {
    return (const char *)d->path.ptr;
}

/* Returns 1 and the directory that stands for it, or 0. -ERANGE if the time is not readable. */
int dir_past_find(const struct dir_past *d, int64_t time, uint64_t *out, vv_error *err);

/* Returns whether that other directory is now above it. */
int dir_past_is_above(const struct dir_past *d, uint64_t other, vv_error *err);

/* Returns whether its path then led to such a directory. */
int dir_past_led_above(const struct dir_past *d, int64_t time, vv_error *err);
