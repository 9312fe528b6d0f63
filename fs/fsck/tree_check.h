/* Checks the filesystem of an open store. */
#ifndef VARVE_FS_FSCK_TREE_CHECK_H
#define VARVE_FS_FSCK_TREE_CHECK_H

#include "fs/fsck/report.h"

int tree_check(struct report *t, vv_error *err);

/* These are for a repair too. */

/* False for a store of tables alone, and for one whose filesystem a mount has yet to make. */
bool tree_exists(const struct report *t);

/* The passes as of a commit, less their visitors. The past begins where the last repair ended. */
struct pass tree_present(const struct report *t, int64_t as_of, bool is_scratch);
struct pass tree_past(const struct report *t, int64_t as_of);

/* Notes the flaws of the header, the counter of ids and the list of views. */
int tree_check_header(const struct pass *p, vv_error *err);
int tree_check_counter(const struct pass *p, uint64_t highest_id, vv_error *err);
int tree_check_views(const struct pass *p, vv_error *err);

#endif
