/* What repairs could not bring back. Without this record, a read of the past would show older
 * cells, or none, in place of the lost ones. */
#pragma once

#include "base/arena.h"
#include "base/env/env.h"
#include "base/vec.h"
#include "region/catalog/lost_blocks.h"

enum loss_kind {      /* Stored. */
    LOSS_CELLS = 0,   /* Some cells of a family, within these rows and times. */
    LOSS_BLOB = 1,    /* The blob of one cell. Its row is first_row and last_row. */
    LOSS_COMMITS = 2, /* Whole batches, of any table, from between `from` and `newest`. */
    /* No cell is known to be lost, but the filesystem found its tree inconsistent until `until`. */
    LOSS_COHERENCE = 3,
};

struct loss {
    enum loss_kind kind;
    uint32_t table;
    uint32_t family;
    vv_slice first_row; /* Both included. */
    vv_slice last_row;
    int64_t from;   /* No lost cell was committed before this, */
    int64_t newest; /* or after this, */
    int64_t until;  /* or mattered from this time on. */
    struct varve_blob blob;
    vv_slice
        blocks; /* Of LOSS_CELLS: a list that lost_blocks_next reads, or empty if none is known. */
};

/* No pack has this id. A repair puts references to it in place of data that is lost. */
#define LOST_PACK UINT64_C(0)
/* The record in it that stands for a cell's own value, which a read must not show as a blob. */
#define LOST_VALUE_RECORD 1

/* Until a repair ends, this says that cells may be gone which no other loss accounts for. */
#define UNTRACED_LOSS ((struct loss){.kind = LOSS_COHERENCE, .table = 1, .until = VARVE_FOREVER})

static inline bool loss_is_untraced(const struct loss *loss) {
    return loss->kind == LOSS_COHERENCE && loss->table != 0;
}

bool loss_has_row(const struct loss *loss, vv_slice row);

/* Whether it is recorded, but the repair that was to put the present right has not finished. */
static inline bool loss_is_pending(const struct loss *loss) {
    return loss->kind != LOSS_BLOB && loss->until == VARVE_FOREVER;
}

struct loss_records { /* Start it zeroed. */
    VEC(struct loss) losses;
    struct arena rows;
};

void loss_records_free(struct loss_records *records);
int loss_records_add(struct loss_records *records, const struct loss *loss,
                     vv_error *err); /* Copies it. */
void loss_records_remove(struct loss_records *records, size_t index);

int loss_records_load(struct env *env, struct loss_records *records,
                      vv_error *err); /* A store may have none. */
int loss_records_save(struct env *env, struct loss_records *records, vv_error *err);

bool loss_records_have_blocks(
    const struct loss_records *records); /* Storing those needs FEATURE_EXACT_LOSSES. */
bool loss_records_are_pending(const struct loss_records *records);
void loss_records_end_pending(struct loss_records *records, int64_t until);

/* Whether any read of the table as of that time may need a lost cell or commit. */
bool loss_records_cover(const struct loss_records *records, uint32_t table, int64_t time);

/* These two need the losses sorted, as they are once loaded or saved. */
void loss_records_forget_blobs(struct loss_records *records);
bool loss_records_have_blob(const struct loss_records *records, const struct varve_blob *blob);

/* -EBADMSG if a read of the past may need a lost cell. If a loss names its blocks, the read fails
 * only if it reaches one, so they are added to *to_guard instead, for lost_blocks_guard. They
 * borrow from the records. */
int loss_records_check(const struct loss_records *records, uint32_t table, uint32_t family,
                       const struct reader_plan *plan, lost_block_list *to_guard, vv_error *err);
