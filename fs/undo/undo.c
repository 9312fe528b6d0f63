#include "fs/undo/undo.h"

#include "fs/history/dir_policies.h"
#include "fs/undo/lineages.h"
#include "fs/undo/merge_records.h"
#include "fs/undo/others.h"

struct undo {
    struct fs *fs;
    const struct undo_request *request;
    struct undo_result *result;
    bool is_users_own; /* As in merge_options. */

    /* Of one attempt. */
    struct choice choice;
    struct successors successors;
};

static int find_whose(struct undo *u, vv_error *err) {
    const struct who *const who = &u->request->who;
    const struct user_rights *const user = u->request->how.user;
    if (!user) return 0;
    struct run run;
    const int has_run = who->run ? who_get_run(u->choice.window.matcher, who->run, &run, err) : 0;
    u->is_users_own = who->has_user ? who->uid == user->uid : has_run > 0 && run.uid == user->uid;
    return VV_MIN(has_run, 0);
}

static int plan(void *context, struct merge **out, vv_error *err) {
    struct undo *const u = context;
    const struct undo_request *const request = u->request;
    if (choice_open(fs_rows(u->fs), &request->who, &u->choice, err) < 0 || find_whose(u, err) < 0)
        return vv_error_code(err);
    u->successors.choice = &u->choice;
    const struct merge_options options = {.fs = u->fs,
                                          .present = u->choice.present.time,
                                          .paths = request->paths,
                                          .path_count = request->path_count,
                                          .is_partial =
                                              request->how.is_partial && !request->how.is_dry_run,
                                          .user = request->how.user,
                                          .is_users_own = u->is_users_own,
                                          .has_held = others_has_held,
                                          .have_changed = others_have_changed,
                                          .context = &u->successors};
    if (merge_open(&options, out, err) < 0) return vv_error_code(err);
    return lineages_add_to_merge(&u->successors, *out, err);
}

static void drop(void *context) {
    struct undo *const u = context;
    /* Others' changes may be where the user cannot see them. */
    const bool may_know = !u->request->how.user || u->is_users_own;
    u->result->has_ignored = may_know && u->choice.has_seen_ignored;
    u->result->has_after_exit = may_know && u->choice.has_seen_after_exit;
    successors_free(&u->successors);
    choice_close(&u->choice);
    u->successors = (struct successors){0};
    u->choice = (struct choice){0};
}

/* Before any step, or a crash could leave a branch that seems merged and is not. A user takes back
 * only their part of a merge, which is a change like any other. */
static int begin(void *context, int64_t start, vv_error *err) {
    const struct undo *const u = context;
    return start && !u->request->how.user
               ? merge_records_revert(u->fs, u->choice.window.matcher, err)
               : 0;
}

static int finish(void *context, const struct merge *merge, int64_t start, vv_error *err) {
    (void)merge;
    const struct undo *const u = context;
    return start ? dir_policies_renew(u->fs, u->choice.window.start.time, start, err) : 0;
}

int undo_run(struct fs *fs, const struct undo_request *request, struct undo_result *out,
             vv_error *err) {
    *out = (struct undo_result){0};
    struct undo u = {.fs = fs, .request = request, .result = out};
    const struct run run = {.is_undo = true};
    const struct merge_planner planner = {"undo", "undone", &run, plan, drop, begin, finish, &u};
    return merge_run(fs, &request->how, &planner, &out->merged, err);
}
