/* The first half of a diff of chosen changes: what they did to each name of each inode. */
#pragma once

#include "fs/history/diff_lines.h"
#include "fs/history/retained.h"
#include "fs/history/who_locations.h"

/* Chosen changes of one inode, with nobody else's in between, as seen under one name. */
struct name_edit {
    struct fs_name name;
    int64_t time;
    struct revision revision; /* It starts or ends without a file if the name came or went. */
    bool may_be_rename;       /* The inode had another name before it came, or after it went. */
    bool is_carried;          /* Nothing happened to it but the rename of a directory above. */
};

typedef int name_edit_visitor(void *context, const struct name_edit *edit, vv_error *err);

/* Visits the edits in any order. The renames and attributes of directories need no matching by
 * name, and go straight to `lines`. */
int who_edits_list(struct who_locations *locations, struct retained *retained,
                   struct diff_lines *lines, name_edit_visitor *visit, void *context,
                   vv_error *err);
