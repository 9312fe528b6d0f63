/* Tests of a cell's value: a scan's filter, and the conditions that must hold for a batch to
 * commit. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "base/vec.h"

int filter_check(const struct varve_filter *filter, vv_error *err);
bool filter_passes(const struct varve_filter *filter, vv_slice value);

struct condition {
    struct varve_table *table;
    struct varve_column column;
    bool is_on_value;
    struct varve_filter filter; /* With is_on_value. */
    uint32_t number;            /* Within its batch, from 1. */
    int64_t committed;          /* Without it. */
};

typedef VEC(struct condition *) condition_list; /* Start it zeroed. */

int conditions_add(condition_list *list, const struct condition *c, vv_error *err); /* Copies. */
void conditions_free(condition_list *list);

/* -ECANCELED names the first that does not hold. */
int conditions_check(const condition_list *list, vv_error *err);
