/* One operation of a batch. A batch is a run of these, in memory and in the log alike. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "region/cell/cell.h"

struct mutation {
    enum cell_kind kind;
    uint32_t table;
    struct varve_column column;
    int64_t version; /* Of a put, may be VARVE_AUTO_VERSION. 0 if the kind has none. */
    vv_slice value;
};

void mutation_put(struct buf *out, const struct mutation *m);
struct mutation mutation_get(struct cursor *c); /* Borrows from the cursor. */

/* What it becomes when it is committed at `time`. */
struct cell mutation_cell(const struct mutation *m, const struct varve_family *family,
                          int64_t time);
