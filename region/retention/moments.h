/* Chooses the readable times that are worth listing: one after each change, and fewer for older
 * times if there are too many. */
#pragma once

#include "region/region_set.h"

/* As varve_moment_list. */
int moments_list(struct region_set *set, uint32_t most, varve_moment_visitor *visit, void *context,
                 vv_error *err);
