/* `varve restore --to` a place outside the store. The command reads the store and writes the copy
 * itself, with the caller's rights. There is no undo out there, so it replaces nothing. */
#pragma once

#include "tools/history/exclude_flag.h"

struct outside_restore {
    const struct user_path *source;
    const char *destination; /* Resolved. */
    const Wire__When *at;
    const struct exclude_list *excludes;
    bool is_dry_run;
    bool is_partial;
    bool takes_nearest;
    bool touches;
};

int restore_outside(const struct outside_restore *request, vv_error *err);
