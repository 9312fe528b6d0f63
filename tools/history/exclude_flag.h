/* Turns each --exclude into the globs of fs/history/exclude_globs.h. */
#pragma once

#include "tools/common/command.h"
#include "tools/common/processes.h"
#include "tools/common/user_path.h"

extern const struct flag exclude_flag;

struct exclude_list { /* Start it zeroed. */
    path_list globs;
    VEC(char *) texts; /* For each glob, what the user typed. Borrowed from the arguments. */
};

/* The globs are relative to `top`. A pattern may also name something below `other_top`, if that is
 * not NULL. */
int exclude_list_read(const struct arguments *arguments, const struct user_path *top,
                      const struct user_path *other_top, struct exclude_list *out, vv_error *err);
void exclude_list_free(struct exclude_list *list);
