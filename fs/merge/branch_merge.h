/* Merges what a branch has changed into its parent, with the engine of fs/undo/merge.h. Our side is
 * the branch, and theirs the parent. docs/reference/branches.md has the rules. */
#pragma once

#include "fs/merge/resolutions.h"
#include "fs/undo/merge_run.h"

struct branch_merge_request {
    struct merge_request how; /* Its listener, delegate and mount points are the parent's. */
    const struct resolution_request *resolutions;
    size_t resolution_count;

    /* Called last, with the report's context, for each ignored directory in which the branch has
     * changed something. Those changes stay in the branch alone. It may be NULL. */
    int (*ignored)(void *context, const char *path);
};

/* As merge_run, in the branch's parent. A conflict's `our_path` names it to a resolution. */
int branch_merge(struct fs *branch, const struct branch_merge_request *request,
                 struct merge_result *out, vv_error *err);
