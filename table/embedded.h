/* Opens a store in this process. Not part of the public API. */
#pragma once

#include "base/env/env.h"

enum embedded_work {
    EMBEDDED_THREADS, /* Flush, compact, split and sync in the background. */
    /* No threads: the commit that fills the memstore flushes, compacts and splits, and nothing
     * syncs on a timer. A run on a deterministic back end is then deterministic. */
    EMBEDDED_INLINE,
};

/* varve_open on `env`, which is borrowed until varve_close. */
int embedded_open(struct env *env, const struct varve_options *options, enum embedded_work work,
                  struct varve **out, vv_error *err);

/* What a cluster's processes open a store with. The store borrows `sharing` and `key`. */
struct embedding {
    enum embedded_work work;
    const struct sharing *sharing; /* NULL if no other process writes to the env. */
    const struct cipher_key *key;  /* In place of the secret. May be NULL. */
    bool has_blob_index;           /* A shared store that owns the blob index can deduplicate. */
};

int embedded_open_as(struct env *env, const struct varve_options *options,
                     const struct embedding *how, struct varve **out, vv_error *err);

/* Checks the options, which may be NULL, and fills in their defaults. */
int embedded_complete_options(const struct varve_options *given, struct varve_options *out,
                              vv_error *err);

/* varve_open, never through a mount, with options that are complete. */
int embedded_open_directory(const char *path, const struct varve_options *options,
                            struct varve **out, vv_error *err);

/* Opens a directory read_only, until embedded_start_writing. No other process of this machine can
 * open it meanwhile. */
int embedded_open_upgradable(const char *path, const struct varve_options *options,
                             struct varve **out, vv_error *err);

/* Finishes the recovery, starts the threads, and takes writes from then on, while others go on
 * reading. Nothing to do for a store that takes writes. -EBUSY while another machine reads it. */
int embedded_start_writing(struct varve *db, const char *purpose, vv_error *err);

/* Opens a directory read_only, showing it as it would be after `prepare` had written to it. Those
 * writes stay in memory. */
typedef int embedded_preparation(struct varve *db, vv_error *err);
int embedded_open_prepared(const char *path, const struct varve_options *options,
                           embedded_preparation *prepare, struct varve **out, vv_error *err);
