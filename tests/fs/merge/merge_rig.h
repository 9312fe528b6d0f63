/* Merges of branches, with what they report as text. */
#pragma once

#include "fs/merge/branch_merge.h"
#include "tests/fs/undo/branch_rig.h"
#include "tests/fs/undo/undo_rig.h"

/* As rig_undo. An ignored directory reads "ignored path". */
struct merge_result rig_merge(struct fs_rig *branch, struct branch_merge_request request,
                              const char *wanted);
int rig_try_merge(struct fs_rig *branch, struct branch_merge_request request,
                  struct merge_result *out);

#define WHOLLY ((struct branch_merge_request){0})
#define PARTLY ((struct branch_merge_request){.how.is_partial = true})
#define SETTLING(path, takes)                                                                      \
    ((struct branch_merge_request){.how.is_partial = true,                                         \
                                   .resolutions = &(struct resolution_request){path, takes},       \
                                   .resolution_count = 1})
#define TAKING(path) SETTLING(path, true)
#define KEEPING(path) SETTLING(path, false)

bool rig_has_unmerged(struct fs_rig *branch);

/* Asserts the lines of the branch's diff, each a letter, a space and a path, with "; " between. */
void assert_unmerged(struct fs_rig *branch, const char *wanted);

/* As `sed -i` does. */
void rig_save_by_rename(struct fs_rig *t, const char *path, const char *text);
