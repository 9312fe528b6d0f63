/* Reports what a branch has changed and not yet merged. The caller has committed its writes. */
#pragma once

#include "fs/history/diff.h"

struct unmerged {
    uint64_t added; /* Names. */
    uint64_t changed;
    uint64_t deleted;
    bool has_ignored; /* Changes in ignored directories, which no merge takes. */
};

static inline bool unmerged_is_any(const struct unmerged *u) {
    return u->added || u->changed || u->deleted;
}

int branch_count_unmerged(const struct rows *branch, struct unmerged *out, vv_error *err);

/* As history_diff, for a request whose path is the root's. */
int branch_diff(const struct rows *branch, const struct diff_request *request, vv_error *err);
