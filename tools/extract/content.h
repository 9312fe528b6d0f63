/* Reads a stored file's bytes on several threads, while the caller uses those that have come. */
#pragma once

#include "fs/core/chunks.h"
#include "rpc/target.h"

enum {
    CONTENT_PIECE_BYTES = 256 << 10,
    CONTENT_MAX_BYTES = 16 * CONTENT_PIECE_BYTES,
};

struct content_reader;

/* Borrows both. `target` is what the rows' handle was opened by, or NULL if that is known to be no
 * session with a daemon. Returns NULL if there is no memory. */
struct content_reader *content_reader_new(const struct rows *rows, const struct target *target);
void content_reader_free(struct content_reader *reader); /* Accepts NULL. */

/* Visits the span in order, on the calling thread, a piece at a time. A failure ends that. */
typedef int content_visitor(void *context, uint64_t offset, vv_slice piece, vv_error *err);
int content_read(struct content_reader *reader, struct fs_ref file, struct span span,
                 content_visitor *visit, void *context, vv_error *err);
