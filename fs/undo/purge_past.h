/* Frees the past contents of the files at or below a path, in every tree, and keeps the present of
 * each: what `varve purge --history-only` does. Names and attributes stay. docs/reference/undo.md
 * has the rules. */
#pragma once

#include "fs/undo/purge.h"

struct purge_past_request {
    const char *path;
    purge_loss_visitor *preview; /* If it is set, this is a dry run, which changes nothing. */
    void *context;
    struct undo_listener listener;
};

struct purge_past_result {
    uint64_t files;        /* That have lost some of their past. */
    uint64_t bytes;        /* Of that past, before compression and deduplication. */
    uint64_t spared_bytes; /* Stay for snapshots, branches, and times that are being read. */
    uint64_t files_shared; /* Keep their past, since they were moved out or are linked outside. */
};

/* The blobs go at the next collection. After a failure or a crash, call it again. */
int purge_past_run(struct fs *fs, const struct purge_past_request *request,
                   struct purge_past_result *out, vv_error *err);
