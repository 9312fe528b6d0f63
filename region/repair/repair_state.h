/* The state that the steps of a repair share, and those steps. rebuild_store runs the others. */
#pragma once

#include "region/catalog/table_handle.h"
#include "region/repair/finding.h"
#include "region/sstable/sorted_file.h"

#define ASIDE_PREFIX "aside."

struct repair_state {
    struct file_options file_options; /* Of the store under repair. */
    struct env *replica;              /* A replica's, with the same key. May be NULL. */
    bool is_dry;                      /* Only report. */
    struct reporter reporter;
    int64_t time; /* Later than anything stored, once the inventory is taken. */
    struct loss_records loss_records;
    const table_list *tables; /* While sorted files are salvaged, for the clones' losses. */
};

/* Reports a finding, and remembers its loss, which may be NULL. */
int repair_note(struct repair_state *state, enum object_kind kind, uint64_t id,
                const struct loss *loss, vv_error *err, const char *format, ...) VV_PRINTF(6, 7);

/* Keeps a copy of an object under a name that the store ignores. A missing one is no error. */
int repair_set_aside(struct repair_state *state, enum object_kind kind, uint64_t id, vv_error *err);

/* Narrows a loss in a shared file to one region's rows. Returns whether any are left. */
bool loss_narrow(struct loss *loss, vv_slice from_row, vv_slice end_row);

/* ---- The steps ---- */

/* Repairs the log and the sorted files, and writes new manifests, a new catalog and a new root.
 * What it replaces is set aside, and it can be interrupted and run again. Fills
 * state->loss_records. */
int rebuild_store(struct repair_state *state, vv_error *err);

struct log_summary { /* Start it zeroed. */
    int64_t first;   /* The times of its first and last records, or 0 if it has none. */
    int64_t last;
    object_ids tables; /* Those that its batches write, in order. */
    struct buf clones; /* The body of each record that makes a clone, sized. */
};

/* Leaves a sound log. Sorted files hold the commits up to `flushed`. */
int logs_repair(struct repair_state *state, int64_t flushed, struct log_summary *out,
                vv_error *err);

/* Gives each of the table's regions a new id, and only sound files. */
int salvage_table(struct repair_state *state, struct varve_table *t, vv_error *err);
