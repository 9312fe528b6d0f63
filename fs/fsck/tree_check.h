/* Checks the filesystem of an open store. */
#pragma once

#include "fs/fsck/report.h"

int tree_check(struct report *t, vv_error *err);

/* These are for a repair too. */

struct tree_survey {
    bool *
        is_troubled; /* For each tree, whether a check finds anything there. The caller frees it. */
    uint64_t highest_id;
};

/* Checks the trees with history and without, and reports nothing. */
int tree_survey(struct report *t, struct tree_survey *out, vv_error *err);

/* False for a store of tables alone, and for one whose filesystem a mount has yet to make. */
bool tree_exists(const struct report *t);

/* The passes as of a commit, less their visitors. The past begins where the last repair ended, and
 * in a branch after its fork and its setup. */
struct pass tree_present(const struct report *t, int64_t as_of, bool is_scratch);
struct pass tree_past(const struct report *t, int64_t as_of);

/* Notes the problems of the header, the counter of ids and the list of views. */
int tree_check_header(const struct pass *p, vv_error *err);
int tree_check_counter(const struct pass *p, uint64_t highest_id, vv_error *err);
int tree_check_views(const struct pass *p, vv_error *err);

/* The repair of varve 0.1.0 took a restored file for damaged if its cells had come in several
 * batches, and recorded that part of its past as lost. The cells are all still there. */

/* Returns whether the loss is such a record, and if so reports it. `remedy` is as for
 * report_problem. */
int report_if_false_loss(struct report *t, const struct loss *loss, const char *remedy,
                         vv_error *err);
