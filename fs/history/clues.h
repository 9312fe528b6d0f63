/* The times at which something may have happened at or below a path, in order. log.c looks at each
 * to see what it was. */
#ifndef VARVE_FS_HISTORY_CLUES_H
#define VARVE_FS_HISTORY_CLUES_H

#include "fs/history/paths.h"

enum candidate_kind { /* In the order in which those of one inode and time come. */
    CANDIDATE_LEFT,
    CANDIDATE_ARRIVED,
    CANDIDATE_SAVED,
    CANDIDATE_WRITTEN,
    CANDIDATE_ATTRIBUTES,
};

struct candidate {
    int64_t time;
    uint64_t id;
    enum candidate_kind kind;
    struct fs_name name; /* It may be outside the path. */
};

/* A non-zero result ends the listing and is returned. */
typedef int candidate_visitor(void *context, const struct candidate *candidate, vv_error *err);

/* Visits those after `since`, a readable time or 0, and up to `as_of`, which the caller pins. */
int candidates_list(const struct rows *rows, const char *path, int64_t since, int64_t as_of,
                    candidate_visitor *visit, void *context, vv_error *err);

#endif
