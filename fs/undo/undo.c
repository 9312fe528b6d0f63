#include "fs/undo/undo.h"

#include <inttypes.h>

#include "base/cancel.h"
#include "fs/core/actors.h"
#include "fs/history/dir_policies.h"
#include "fs/undo/lineages.h"
#include "fs/undo/others.h"

struct undo {
    struct fs *fs;
    const struct undo_request *request;
    struct undo_result *result;
    struct obstacles obstacles;

    /* Of one attempt. */
    struct choice choice;
    struct merge *merge;
    struct merge_summary summary;
};

/* ---- Planning ---- */

static int make_plan(struct undo *u, vv_error *err) {
    if (fs_commit(u->fs, err) < 0 ||
        choice_open(fs_rows(u->fs), &u->request->who, &u->choice, err) < 0)
        return vv_error_code(err);
    struct successors successors = {.choice = &u->choice};
    const struct merge_options options = {.fs = u->fs,
                                          .present = u->choice.present.time,
                                          .paths = u->request->paths,
                                          .path_count = u->request->path_count,
                                          .is_partial =
                                              u->request->is_partial && !u->request->is_dry_run,
                                          .has_held = others_has_held,
                                          .have_changed = others_have_changed,
                                          .context = &successors};
    int rc = merge_open(&options, &u->merge, err);
    if (rc == 0) rc = lineages_add_to_merge(&successors, u->merge, err);
    if (rc == 0) rc = merge_plan(u->merge, &u->obstacles, &u->summary, err);
    successors_free(&successors);
    u->result->conflicts = u->summary.conflicts;
    u->result->has_ignored = u->choice.has_seen_ignored;
    u->result->has_after_exit = u->choice.has_seen_after_exit;
    return rc;
}

static void drop_plan(struct undo *u) {
    merge_close(u->merge);
    u->merge = NULL;
    choice_close(&u->choice);
    u->choice = (struct choice){0};
    obstacles_clear(&u->obstacles);
}

/* Starts again once the writers have gone, so that the plan has what they wrote. */
static int prepare(struct undo *u, vv_error *err) {
    for (int attempt = 1;; attempt++) {
        if (make_plan(u, err) < 0) return vv_error_code(err);
        if (u->obstacles.counts[OBSTACLE_WRITER] == 0 || attempt == OBSTACLES_MAX_ATTEMPTS ||
            u->request->is_forced || u->request->is_dry_run ||
            !obstacles_await_closing(&u->obstacles))
            return 0;
        drop_plan(u);
    }
}

/* ---- Applying ---- */

static int apply_between_snapshots(struct undo *u, vv_error *err) {
    const struct undo_request *const request = u->request;
    struct varve *const db = u->choice.rows->db;
    struct moment start = {0};
    struct plan_snapshot_name name = plan_snapshot_name(db);
    int rc = moment_pin(u->choice.rows, VARVE_PRESENT, &start, err);
    const struct merge_applying how = {.plan = {.fs = u->fs,
                                                .delegate = request->delegate,
                                                .listener = &request->listener,
                                                .undo_name = name.text,
                                                .undo_time = start.time},
                                       .is_forced = request->is_forced,
                                       .listener = &request->report};
    if (rc == 0) rc = merge_apply(u->merge, &how, u->result->counts, err);
    if (rc == 0) rc = dir_policies_renew(u->fs, u->choice.window.start.time, start.time, err);
    moment_unpin(&start);

    /* Without this one, undoing the undo works for as long as the policy keeps every moment. */
    vv_error ignored;
    name = plan_snapshot_name(db);
    if (undo_has_changed(u->result))
        (void)varve_snapshot_create(db, name.text, VARVE_PRESENT, NULL, &ignored);
    return rc;
}

/* The run is ended and synced also after a failure, so that what was done can be undone. */
static int apply(struct undo *u, vv_error *err) {
    struct run run = {.is_undo = true};
    if (cancel_check(err) < 0 || actors_begin_run(u->fs, &run, err) < 0) return vv_error_code(err);
    u->result->run = run.number;
    int rc = apply_between_snapshots(u, err);
    vv_error later;
    const int ended = actors_end_run(u->fs, run.number, rc < 0, rc < 0 ? &later : err);
    if (rc == 0) rc = ended;
    const int synced = varve_sync(u->choice.rows->db, rc < 0 ? &later : err);
    return rc < 0 ? rc : synced;
}

/* ---- The whole ---- */

static int report(struct undo *u, vv_error *err) {
    const struct undo_request *const request = u->request;
    if (merge_report(u->merge, request->is_dry_run, &request->report, err) < 0)
        return vv_error_code(err);
    const int rc =
        request->obstructed ? request->obstructed(request->report.context, &u->obstacles) : 0;
    return cancel_if_negative(rc, err);
}

static int fail_with_conflicts(uint64_t count, const char *outcome, vv_error *err) {
    if (count == 0) return 0;
    return vv_fail(err, UNDO_CONFLICTS, "%" PRIu64 " conflict%s%s", count, count == 1 ? "" : "s",
                   outcome);
}

static int run(struct undo *u, vv_error *err) {
    const struct undo_request *const request = u->request;
    struct undo_result *const result = u->result;
    if (prepare(u, err) < 0 || report(u, err) < 0) return vv_error_code(err);
    if (request->is_dry_run) return fail_with_conflicts(result->conflicts, "", err);
    if (u->summary.changes == 0)
        return fail_with_conflicts(result->conflicts, ", and nothing else to undo", err);
    if (result->conflicts > 0 && !request->is_partial)
        return fail_with_conflicts(result->conflicts,
                                   ", so nothing has changed; add --partial to undo the rest", err);
    if (obstacles_refuse(&u->obstacles, request->is_forced, err) < 0 || apply(u, err) < 0)
        return vv_error_code(err);
    result->conflicts += result->counts[MERGE_SKIPPED];
    return fail_with_conflicts(result->conflicts, "; the rest has been undone", err);
}

bool undo_has_changed(const struct undo_result *result) {
    for (int action = 0; action < MERGE_SKIPPED; action++)
        if (result->counts[action] > 0) return true;
    return false;
}

int undo_run(struct fs *fs, const struct undo_request *request, struct undo_result *out,
             vv_error *err) {
    *out = (struct undo_result){0};
    struct undo u = {.fs = fs,
                     .request = request,
                     .result = out,
                     .obstacles = {.fs = fs,
                                   .mount_points = request->mount_points,
                                   .mount_point_count = request->mount_point_count}};
    undo_ops_begin(fs);
    const int rc = run(&u, err);
    undo_ops_end(fs);
    drop_plan(&u);
    return rc;
}
