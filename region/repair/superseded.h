/* Finds the sorted files that a discard has replaced, which a crash may have left behind. In a
 * region that is made without its manifest, their cells would cut markers short. */
#pragma once

#include "region/catalog/region_info.h"

/* The region must have the range of a single one that is lost. Otherwise a file could be replaced
 * in only some of its rows. */
int superseded_drop(struct region *r, vv_error *err);
