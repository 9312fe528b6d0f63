/* Notes what is to become of each change of a branch, and once the plan has been applied records
 * what has: that it is pending, or what it is in the parent. */
#pragma once

#include "fs/merge/pairings.h"
#include "fs/undo/merge.h"

/* `outcomes` is a sorter that nothing else is added to. `decision` is NULL for a pairing that the
 * engine has not been given. */
int outcomes_add(struct sorter *outcomes, const struct rows *branch, const struct pairing *pairing,
                 const struct merge_decision *decision, vv_error *err);

enum plan_fate {
    PLAN_APPLIED,
    PLAN_APPLIED_BUT_FOR_CONFLICTS,
    PLAN_NOT_APPLIED, /* All that it would change is pending. */
};

/* Between merge_records_begin and merge_records_finish. */
int outcomes_record(struct sorter *outcomes, const struct counterparts *c,
                    const struct merge *merge, enum plan_fate fate, vv_error *err);
