/* How the tree at a path differs between two times. paths.h has the conventions. */
#pragma once

#include "fs/history/exclude_globs.h"
#include "fs/history/patch.h"
#include "fs/history/paths.h"

enum diff_kind { /* In the order of the lines for one path. */
    DIFF_DELETED,
    DIFF_ADDED,
    DIFF_RENAMED,
    DIFF_CONTENT,
    DIFF_ATTRIBUTES,
};

static inline char diff_letter(enum diff_kind kind) {
    return "DARMm"[kind];
}

struct diff_entry {
    enum diff_kind kind;
    const char *path;     /* At `to`; of what was deleted, at `from`. */
    const char *old_path; /* Of what was renamed, else NULL. */
    uint32_t type;        /* The S_IFMT bits. */
};

typedef int diff_visitor(void *context, const struct diff_entry *difference);

struct diff_request {
    const char *path;
    const struct excludes *excludes; /* May be NULL. */
    diff_visitor *visit;
    /* If set, this is called instead, for each file: also for those in a renamed directory. */
    patch_visitor *visit_patch;
    bool wants_hunks; /* Else patches only count their lines. */
    void *context;
    /* What is hidden at a time counts as not being there. patch.h says how a file is compared if
     * only its name, or its attributes, can be seen. */
    struct visibility visibility;
};

/* In place of a time: the empty tree with which the store began, which retention need not keep. */
#define DIFF_FROM_NOTHING INT64_C(-1)

/* Visits the differences in the byte order of their paths. Either time may be the earlier, or
 * VARVE_PRESENT; -ERANGE if one is not readable. -ENOENT if the path led nowhere at both. What
 * moved into or out of the path was added or deleted. Ignored directories count as having no
 * entries that differ. So do those that have given one of the times up, but then it ends with
 * -ERANGE. */
int history_diff(const struct rows *rows, const struct diff_request *request, int64_t from,
                 int64_t to, vv_error *err);
