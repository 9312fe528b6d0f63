/* Which past contents `varve purge --history-only` has discarded. The markers in a file's cells are
 * the only record of that, and purge marks spare other files the search for them. What a
 * directory's policy has given up is retained.h's. paths.h has the conventions. */
#pragma once

#include "base/vec.h"
#include "fs/history/paths.h"

/* Commit these before anything is discarded: one for each file, and one for them all. */
void discarded_put_mark(const struct rows *rows, struct varve_batch *batch, uint64_t id);
void discarded_put_store_mark(const struct rows *rows, struct varve_batch *batch);

/* Returns 0 if no file has lost its content of that time, or of a later one. */
int discarded_may_be_any(const struct rows *rows, int64_t time, vv_error *err);

/* Returns whether the file has lost some of its content at its time. */
int discarded_at(const struct rows *rows, struct fs_ref file, vv_error *err);

/* Fails with -ENODATA if so. Without a `path`, it names one that the file had then. */
int discarded_refuse(const struct rows *rows, struct fs_ref file, const char *path, vv_error *err);

/* For many questions about one file after another, each of which it reads once. Start it zeroed,
 * but for the first two. */
struct discarded_times {
    const struct rows *rows;
    int64_t as_of; /* The caller pins it, and asks about no later time. */
    uint64_t id;
    VEC(struct period) periods;
};

int discarded_times_have(struct discarded_times *d, struct fs_ref file, vv_error *err);
void discarded_times_free(struct discarded_times *d);
