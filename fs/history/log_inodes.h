/* Which inodes a log has to look at. */
#pragma once

#include "fs/history/id_set.h"
#include "fs/history/who_window.h"

/* Sets *out, which starts zeroed, to at least those that a chosen change has touched while they
 * were at or below the path. The cost grows with the tree at the path, or with the changes in the
 * window, whichever is smaller. */
int log_find_inodes(const struct rows *rows, const char *path, const struct who_window *window,
                    struct id_set *out, vv_error *err);
