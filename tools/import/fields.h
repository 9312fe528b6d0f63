/* The fields of one record: the values of a row, or the column names of a header. */
#pragma once

#include "base/buf.h"
#include "base/vec.h"

/* The arguments of "%.*s" for as much of a user's text as a message has room for. */
#define FIELD_SHOWN(text) (int)VV_MIN((text).len, 60), (text).len ? (const char *)(text).ptr : ""

enum {
    FIELDS_MAX = 2000000 /* In a record of a file. */
};

/* Start it zeroed. Running out of memory sticks, as in a buf. */
struct fields {
    struct buf bytes;
    VEC(size_t) ends;
    VEC(size_t) empty_values; /* Rising indexes of the empty fields that are not missing values. */
};

/* Makes a field of what has been put in `bytes` since the last one. */
static inline void fields_end(struct fields *f) {
    if (!VEC_PUSH(&f->ends, f->bytes.len)) f->bytes.failed = true;
}

/* The same, for a field that is a value even if it is empty, as "" is and NULL is not. */
static inline void fields_end_value(struct fields *f) {
    const size_t start = f->ends.len ? f->ends.at[f->ends.len - 1] : 0;
    if (f->bytes.len == start && !VEC_PUSH(&f->empty_values, f->ends.len)) f->bytes.failed = true;
    fields_end(f);
}

static inline void fields_add(struct fields *f, vv_slice field) {
    buf_put(&f->bytes, field);
    fields_end(f);
}

static inline size_t fields_count(const struct fields *f) {
    return f->ends.len;
}

/* Empty beyond the last. */
static inline vv_slice fields_at(const struct fields *f, size_t index) {
    if (index >= f->ends.len) return SLICE_EMPTY;
    const size_t start = index ? f->ends.at[index - 1] : 0;
    return slice_from(slice_of(f->bytes.ptr, f->ends.at[index]), start);
}

static inline int fields_compare_indexes(const void *left, const void *right) {
    return VV_ORDER(*(const size_t *)left, *(const size_t *)right);
}

static inline bool fields_is_empty_value(const struct fields *f, size_t index) {
    return f->empty_values.len > 0 && bsearch(&index, f->empty_values.at, f->empty_values.len,
                                              sizeof index, fields_compare_indexes);
}

static inline void fields_clear(struct fields *f) {
    buf_clear(&f->bytes);
    f->ends.len = f->empty_values.len = 0;
}

static inline void fields_free(struct fields *f) {
    buf_free(&f->bytes);
    VEC_FREE(&f->ends);
    VEC_FREE(&f->empty_values);
}

/* ---- Column names. Spaces at their ends and the case of letters are ignored. ---- */

#define NAME_ABSENT SIZE_MAX

/* Without the white space, no-break spaces and byte-order marks at its ends. */
vv_slice name_trim(vv_slice name);

void name_put_lower(struct buf *out, vv_slice name); /* The same in every locale. */

/* `is_exact` makes case count. */
bool name_equal(vv_slice a, vv_slice b, bool is_exact);

/* The first column from `start` on that has the name; or the Nth for "#N"; or NAME_ABSENT. */
size_t names_find(const struct fields *names, vv_slice wanted, size_t start, bool is_exact);

struct name_list {
    char text[160];
};

struct name_list names_list(const struct fields *names); /* As many as fit, for a message. */

bool name_is_numeric(vv_slice name); /* It starts as a number or a date does. */

size_t name_position(vv_slice name); /* N for "#N", or else 0. */
