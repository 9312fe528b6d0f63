/* Sorts a stream of cells into a live file and a history file: the work of a flush, and of a
 * compaction. */
#pragma once

#include <stdatomic.h>

#include "region/cell/discards.h"
#include "region/cell/iter.h"
#include "region/cell/lifespans.h"
#include "region/cell/readable_times.h"
#include "region/sstable/sorted_file.h"

struct rewrite {
    const struct file_options *file_options;
    const struct varve_family *family;
    const struct gc_rules *gc_rules;
    /* If origin.is_history is set, the source is history already, and is only thinned. */
    struct sorted_origin origin;
    /* A history file may hold only an upper bound of a cell's death. Unless this is 0, deaths up to
     * this time are made exact. The source must then be all of the family store's history and its
     * live cells too, none of which had died by this time. */
    int64_t exact_through;
    bool may_diff_encode; /* The store has FEATURE_DIFF_BLOCKS. */
    enum lifespan_input input;
    const struct readable *readable; /* History is kept for these times; NULL keeps none. */
    const struct discards *discards; /* May be NULL. */
    vv_slice from_row;
    const _Atomic bool *cancel; /* May be NULL. Once it is true, the result is -ECANCELED. */
};

struct rewritten { /* Either is NULL if it got no cells. */
    struct sorted_file *live;
    struct sorted_file *history;
};

/* Closes the source, which may be NULL for lack of memory. The files' names are not yet durable. */
int rewrite_cells(const struct rewrite *job, struct iter *source, struct rewritten *out,
                  vv_error *err);

/* Releases the files, and with `remove` marks them obsolete. */
void rewritten_release(struct rewritten *files, bool remove);
