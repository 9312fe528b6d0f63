/* How the tree at a path differs between two times. paths.h has the conventions. */
#ifndef VARVE_FS_HISTORY_DIFF_H
#define VARVE_FS_HISTORY_DIFF_H

#include "fs/history/paths.h"

enum past_diff_kind { /* In the order of the lines for one path. */
    PAST_DIFF_DELETED,
    PAST_DIFF_ADDED,
    PAST_DIFF_RENAMED,
    PAST_DIFF_CONTENT,
    PAST_DIFF_ATTRIBUTES,
};

static inline char past_diff_letter(enum past_diff_kind kind) {
    return "DARMm"[kind];
}

struct past_difference {
    enum past_diff_kind kind;
    const char *path;     /* At `to`; of what was deleted, at `from`. */
    const char *old_path; /* Of what was renamed, else NULL. */
    uint32_t type;        /* The S_IFMT bits. */
};

typedef int past_difference_visitor(void *context, const struct past_difference *difference);

/* Visits the differences in the byte order of their paths. Either time may be the earlier, or
 * VARVE_PRESENT; -ERANGE if one is not readable. -ENOENT if the path led nowhere at both. What
 * moved into or out of the path was added or deleted. */
int past_diff(const struct rows *rows, const char *path, int64_t from, int64_t to,
              past_difference_visitor *visit, void *context, vv_error *err);

#endif
