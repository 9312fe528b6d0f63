/* Every name that a directory has held. paths.h has the conventions. */
#pragma once

#include "fs/history/paths.h"

struct held_name {
    const char *name;
    unsigned kinds;     /* The path_kinds that it has been. */
    struct fs_ref last; /* What it led to last, and the last time that shows it there. */
    bool is_live;
    uint64_t cookie; /* Resumes the listing after it. The same as fs_list gives that name. */
};

typedef int held_name_visitor(void *context, const struct held_name *name);

/* Visits each name that was ever directly below the path, whichever directory was there, once; in
 * order of cookies, from just after `cookie`. "." and ".." are not among them. */
int history_list_names(const struct rows *rows, const char *path, uint64_t cookie,
                       held_name_visitor *visit, void *context, vv_error *err);
