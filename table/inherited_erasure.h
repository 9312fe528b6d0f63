/* A clone cannot erase what it has inherited, since those cells are its ancestor's. */
#pragma once

#include "base/error.h"

/* -EPERM if a place in a clone has an ancestor's cell, at any readable time, and the list does not
 * have that place in the ancestor too. Takes any back end's handles. */
int inherited_erasure_check(const struct varve_erasure *places, size_t count, vv_error *err);
