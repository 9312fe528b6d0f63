/* The last stage of both kinds of diff: it takes changes in any order, and gives the request's
 * visitor its lines or patches in the order of their paths. */
#pragma once

#include "fs/history/diff.h"
#include "fs/history/sorter.h"

struct diff_lines {
    const struct rows *rows;
    const struct diff_request *request;
    struct sorter *sorter;
};

/* Start `out` zeroed, and close it whatever the outcome. */
int diff_lines_open(const struct rows *rows, const struct diff_request *request,
                    struct diff_lines *out, vv_error *err);
void diff_lines_close(struct diff_lines *lines);

/* A change may turn out to be none, and may be added twice. Patches leave out directories, so the
 * caller then adds each file below one that was renamed. */
int diff_lines_add(struct diff_lines *lines, const struct path_change *change, vv_error *err);
int diff_lines_visit(struct diff_lines *lines, vv_error *err);

/* Revisions within a sorter's record. They come last in it. */
void revisions_put(struct buf *record, const struct revision *revisions, size_t count);
struct revision revision_take(struct cursor *record);
