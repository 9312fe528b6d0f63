/* Typed growing arrays. Start one zeroed. The macros evaluate `v` more than once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        size_t len;                                                                                \
        size_t capacity;                                                                           \
    }

/* Returns the array, moved if need be. *capacity stays as it was if there is no memory. */
void *vec_grow(void *array, size_t *capacity, size_t wanted, size_t item_size);

/* These two return false, and change nothing, if there is no memory. */
#define VEC_RESERVE(v, wanted)                                                                     \
    ((wanted) <= (v)->capacity ||                                                                  \
     ((v)->at = vec_grow((v)->at, &(v)->capacity, wanted, sizeof *(v)->at),                        \
      (wanted) <= (v)->capacity))
#define VEC_PUSH(v, item) (VEC_RESERVE(v, (v)->len + 1) && ((v)->at[(v)->len++] = (item), true))

#define VEC_SORT(v, compare)                                                                       \
    ((v)->len > 1 ? qsort((v)->at, (v)->len, sizeof *(v)->at, compare) : (void)0)
#define VEC_FREE(v) (free((v)->at), (v)->at = NULL, (v)->len = (v)->capacity = 0)
