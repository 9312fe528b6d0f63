/* Tells whether two directories hold one store, and whether its history has forked between them. */
#pragma once

#include "region/catalog/origin.h"
#include "region/region_set.h"

/* Returns whether their roots give one time of creation, or they have a sorted file or a pack in
 * common. Neither test is enough alone: files come and go, and a repair that makes a new root can
 * only guess the time. */
int lineage_is_shared(struct env *a, struct env *b, vv_error *err);

/* -EEXIST if bringing `replica` up to date could lose something: changes that `set` has not, or
 * what a repair of `set` has given up. */
int lineage_check_replaceable(struct region_set *set, struct region_set *replica,
                              const struct origin *origin, vv_error *err);
