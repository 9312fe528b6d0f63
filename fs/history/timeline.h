/* What happened to one inode, step by step. It reads the inode's history once, whatever the number
 * of its names and renames. paths.h has the conventions. */
#pragma once

#include "base/list.h"
#include "base/vec.h"
#include "fs/history/retained.h"

struct timeline_name {
    struct link in_list;
    struct fs_name name;
    int64_t since;
    bool is_leaving;
};

typedef VEC(struct timeline_name *) timeline_names;

/* What changed between one readable time and the next. */
struct timeline_step {
    int64_t before; /* 0 if `time` is the oldest that is readable. */
    int64_t time;
    /* It only says how things stood at the start, or at the oldest readable time. All names arrive.
     */
    bool is_start;
    uint32_t actor; /* 0 if unknown, as after thinning, when the step may hold several changes. */

    struct fs_attr old; /* Of id 0 if the inode is new. */
    struct fs_attr new;
    bool is_change;  /* Else the file was only saved, or has been deleted as an orphan. */
    bool is_written; /* Never for a new inode. */
    bool is_saved;
    bool has_new_attributes; /* Mode, owner or xattrs, or a file's mtime without a write. */

    timeline_names left; /* Both in the order of their directories and bytes. */
    timeline_names arrived;
    struct link names; /* Those that it has afterwards. The root has its own: 0 and "". */
};

/* Visit the names that the inode had before a step, and those that it has after. A negative result
 * ends the listing and is returned. */
typedef int timeline_name_visitor(void *context, const struct timeline_name *name, vv_error *err);
int timeline_list_old_names(const struct timeline_step *step, timeline_name_visitor *visit,
                            void *context, vv_error *err);
int timeline_list_names(const struct timeline_step *step, timeline_name_visitor *visit,
                        void *context, vv_error *err);

typedef int timeline_visitor(void *context, const struct timeline_step *step, vv_error *err);

enum timeline_detail {
    TIMELINE_FULL,
    /* Takes fewer reads. A save makes no step, and is_written, is_saved and has_new_attributes are
     * never set. */
    TIMELINE_BRIEF,
};

/* Visits the steps after `since`, which may be 0, and up to the inode's time, oldest first. The
 * caller pins both. A directory's entries make no steps. The last call has a step with a `time` of
 * VARVE_FOREVER, in which every name leaves and nothing else happens. */
int timeline_walk(const struct rows *rows, struct fs_ref inode, int64_t since,
                  enum timeline_detail detail, timeline_visitor *visit, void *context,
                  vv_error *err);

/* The same in full, as if the table had thinned the `lost` times away. */
int timeline_walk_thinned(const struct rows *rows, struct fs_ref inode, int64_t since,
                          const period_list *lost, timeline_visitor *visit, void *context,
                          vv_error *err);

/* The actor of an inode's step at its time. */
int timeline_get_actor(const struct rows *rows, struct fs_ref inode, uint32_t *out, vv_error *err);
