/* The store's side of a WHO that a user has typed. tools/history/who_flags.h is the command's. */
#pragma once

#include "fs/history/who.h"
#include "fuse/daemon/requests/service.h"

/* Finds the run and the times, and tells the user what they resolved to. `who` borrows from
 * `asked`, which may be NULL to choose every change. */
int user_who_resolve(const struct service *service, const struct rows *rows, const Wire__Who *asked,
                     struct who *who, struct reply_stream *out);

/* How a message starts where history_diff_is_partial holds. */
#define USER_WHO_THINNED                                                                           \
    "changes may be missing: retention has thinned some of that time, and no longer says who "     \
    "made "                                                                                        \
    "them"

/* Returns whether the tree that the run was started in is still there. */
int user_who_run_has_tree(struct varve *db, const struct run *run, vv_error *err);

/* As user_who_resolve, for a request about one path. */
int user_who_resolve_at(const struct service *service, const struct rows *rows, const char *path,
                        const Wire__Who *asked, struct who *who, struct reply_stream *out);

/* Of somebody else's run, another user learns only what the changes that they may see tell. */
bool user_who_may_know_run(const struct service *service, const struct run *run);

/* As who_find_run. A name leads to such a run only if one of those is at or below the path. */
int user_who_find_run(const struct service *service, const struct rows *rows, const char *path,
                      const char *text, struct run *out, vv_error *err);
