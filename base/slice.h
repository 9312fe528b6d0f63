/* Borrowed bytes that travel with their length. An empty slice may have a null pointer. */
#pragma once

#include <string.h>

#include "base/endian.h"
#include "base/macros.h"
#include "varve.h"

typedef struct varve_slice vv_slice;

#define SLICE_EMPTY ((vv_slice){NULL, 0})

static inline vv_slice slice_of(const void *ptr, size_t len) {
    return (vv_slice){ptr, len};
}

static inline vv_slice slice_of_string(const char *string) {
    return slice_of(string, strlen(string));
}

/* The first `len` bytes, or all if there are fewer. */
static inline vv_slice slice_head(vv_slice s, size_t len) {
    return slice_of(s.ptr, VV_MIN(s.len, len));
}

/* What follows the first `skip` bytes. */
static inline vv_slice slice_from(vv_slice s, size_t skip) {
    return skip < s.len ? slice_of(s.ptr + skip, s.len - skip) : SLICE_EMPTY;
}

static inline int slice_compare(vv_slice a, vv_slice b) {
    const size_t shared = VV_MIN(a.len, b.len);
    /* Keys mostly differ this early, and the call costs more than the comparing. */
    if (shared >= sizeof(uint64_t) && load_u64(a.ptr) != load_u64(b.ptr))
        return load_u64(a.ptr) < load_u64(b.ptr) ? -1 : 1;
    const int order = shared ? memcmp(a.ptr, b.ptr, shared) : 0;
    return order ? order : VV_ORDER(a.len, b.len);
}

/* For qsort and bsearch. */
static inline int slice_compare_at(const void *left, const void *right) {
    return slice_compare(*(const vv_slice *)left, *(const vv_slice *)right);
}

static inline bool slice_equal(vv_slice a, vv_slice b) {
    return a.len == b.len && slice_compare(a, b) == 0;
}

/* How many bytes both start with. */
static inline size_t slice_shared_len(vv_slice a, vv_slice b) {
    size_t len = 0;
    while (len < a.len && len < b.len && a.ptr[len] == b.ptr[len]) len++;
    return len;
}

static inline bool slice_starts_with(vv_slice s, vv_slice prefix) {
    return s.len >= prefix.len && slice_equal(slice_of(s.ptr, prefix.len), prefix);
}

/* Whether `key` sorts before the excluded end of a range. An empty end is open. */
static inline bool slice_before_end(vv_slice key, vv_slice end) {
    return end.len == 0 || slice_compare(key, end) < 0;
}

/* Whether one range ends no later than another. */
static inline bool slice_end_within(vv_slice end, vv_slice other_end) {
    return other_end.len == 0 || (end.len > 0 && slice_compare(end, other_end) <= 0);
}

/* Copies the bytes to *space, moves that past them, and returns the copy. */
static inline vv_slice slice_copy_to(uint8_t **space, vv_slice s) {
    const vv_slice copy = slice_of(*space, s.len);
    if (s.len) memcpy(*space, s.ptr, s.len);
    *space += s.len;
    return copy;
}
