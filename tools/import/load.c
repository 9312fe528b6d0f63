#include "tools/import/load.h"

#include <inttypes.h>
#include <signal.h>

#include "fs/views/time_text.h"
#include "tools/common/interruption.h"
#include "tools/import/field_times.h"

enum {
    BYTES_PER_OPERATION = 64, /* As VARVE_MAX_BATCH counts. */
    BATCH_BYTES = 4 << 20,
    /* A record stays in one batch unless it would take that past this. */
    MAX_BATCH_BYTES = VARVE_MAX_BATCH / 2,
};

/* How far a series of cells has come. */
struct position {
    uint64_t line;
    bool is_within_line;
    struct amount amount;
};

struct load {
    struct varve_table *table;
    struct stage *stage;
    struct varve_batch *batch;
    int64_t now; /* One for all cells, or batches would decide which repeats make versions. */
    struct position put;
    struct position committed;
    bool is_in_doubt; /* A commit failed, which through a mount may be after it took effect. */
};

static int commit(struct load *l, vv_error *err) {
    if (interruption_has_come()) return vv_fail(err, -EINTR, "interrupted");
    if (varve_batch_commit(l->batch, NULL, err) < 0) {
        l->is_in_doubt = err->code != -ENOSPC && err->code != -ENOTCONN;
        return vv_error_code(err);
    }
    l->committed = l->put;
    progress_set(&l->stage->progress, l->put.amount.items, l->put.amount.bytes);
    return 0;
}

static int put_all(struct load *l, vv_error *err) {
    int rc;
    for (struct spooled_cell cell; (rc = spool_next(&l->stage->cells, &cell, err)) > 0;) {
        l->put.is_within_line = cell.line == l->put.line;
        const uint64_t waiting =
            l->put.amount.bytes - l->committed.amount.bytes +
            BYTES_PER_OPERATION * (l->put.amount.items - l->committed.amount.items);
        if (waiting >= (l->put.is_within_line ? MAX_BATCH_BYTES : BATCH_BYTES) &&
            commit(l, err) < 0) {
            return vv_error_code(err);
        }
        if (cell.version == VARVE_AUTO_VERSION) {
            cell.version =
                l->now / stamp_unit_ns(l->stage->schema.families[cell.column.family].version_unit);
        }
        varve_put(l->batch, l->table, &cell.column, cell.version, cell.value);
        l->put.line = cell.line;
        l->put.amount.items++;
        l->put.amount.bytes += cell.column.row.len + cell.column.qualifier.len + cell.value.len;
    }
    l->put.is_within_line = false;
    return rc < 0 ? rc : commit(l, err);
}

static int explain_stop(const struct load *l, vv_error *err) {
    char done[64] = "nothing was imported";
    if (l->committed.line) {
        snprintf(done, sizeof done, "the file is imported up to %sline %" PRIu64,
                 l->committed.is_within_line ? "a part of " : "", l->committed.line);
    }
    char doubt[64] = "";
    if (l->is_in_doubt) {
        snprintf(doubt, sizeof doubt, ", or else up to line %" PRIu64, l->put.line);
    }
    char before[TIME_TEXT_SIZE];
    time_format(l->now, before);
    const bool has_past = !l->stage->schema.no_history;
    const vv_error cause = *err;
    return vv_fail(err, cause.code, "%.270s; %s%s; import it again to finish%s%s", cause.msg, done,
                   doubt, has_past ? ", or read the table as it was with --at " : "",
                   has_past ? before : "");
}

int load_cells(struct varve *db, struct varve_table *table, struct stage *stage, vv_error *err) {
    struct load l = {.table = table, .stage = stage, .now = varve_now(db)};
    if (varve_batch_new(db, &l.batch, err) < 0) return explain_stop(&l, err);
    interruption_catch(SIGINT);
    interruption_catch(SIGTERM);
    stage->progress =
        progress_start("importing", "cells", (struct amount){stage->cell_count, stage->cell_bytes});
    const int rc = put_all(&l, err);
    progress_end(&stage->progress);
    varve_batch_free(l.batch);
    if (rc < 0) return explain_stop(&l, err);
    if (varve_sync(db, err) == 0) return 0;
    return vv_wrap(err, "all was imported, but may not have reached the disk; import it again");
}
