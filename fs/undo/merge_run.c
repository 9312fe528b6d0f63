#include "fs/undo/merge_run.h"

#include <inttypes.h>

#include "base/cancel.h"
#include "fs/core/actors.h"
#include "fs/history/history.h"

struct running {
    struct fs *fs;
    const struct merge_request *request;
    const struct merge_planner *planner;
    struct merge_result *result;
    struct obstacles obstacles;

    /* Of one attempt. */
    struct merge *merge;
    struct merge_summary summary;
};

/* ---- Planning ---- */

static int make_plan(struct running *r, vv_error *err) {
    if (fs_commit(r->fs, err) < 0 || r->planner->plan(r->planner->context, &r->merge, err) < 0)
        return vv_error_code(err);
    const int rc = merge_plan(r->merge, &r->obstacles, &r->summary, err);
    r->result->conflicts = r->summary.conflicts;
    return rc;
}

static void drop_plan(struct running *r) {
    merge_close(r->merge);
    r->merge = NULL;
    r->planner->drop(r->planner->context);
    obstacles_clear(&r->obstacles);
}

/* Starts again once the writers have gone, so that the plan has what they wrote. */
static int prepare(struct running *r, vv_error *err) {
    for (int attempt = 1;; attempt++) {
        if (make_plan(r, err) < 0) return vv_error_code(err);
        if (r->obstacles.counts[OBSTACLE_WRITER] == 0 || attempt == OBSTACLES_MAX_ATTEMPTS ||
            r->request->is_forced || r->request->is_dry_run ||
            !obstacles_await_closing(&r->obstacles))
            return 0;
        drop_plan(r);
    }
}

/* ---- Applying ---- */

static int apply_between_snapshots(struct running *r, vv_error *err) {
    const struct merge_request *const request = r->request;
    const struct merge_planner *const planner = r->planner;
    const struct rows *const rows = fs_rows(r->fs);
    struct moment start = {0};
    struct plan_snapshot_name name = plan_snapshot_name(rows->db, request->user);
    int rc = moment_pin(rows, VARVE_PRESENT, &start, err);
    const struct merge_applying how = {.plan = {.fs = r->fs,
                                                .delegate = request->delegate,
                                                .listener = &request->listener,
                                                .undo_name = name.text,
                                                .undo_time = start.time},
                                       .is_forced = request->is_forced,
                                       .listener = &request->report};
    if (rc == 0) rc = planner->begin(planner->context, start.time, err);
    if (rc == 0) rc = merge_apply(r->merge, &how, r->result->counts, err);
    if (rc == 0) rc = planner->finish(planner->context, r->merge, start.time, err);
    moment_unpin(&start);

    /* Without this one, undoing the run works for as long as the policy keeps every moment. */
    vv_error ignored;
    name = plan_snapshot_name(rows->db, request->user);
    if (merge_has_changed(r->result))
        (void)varve_snapshot_create(rows->db, name.text, VARVE_PRESENT, NULL, &ignored);
    plan_trim_snapshots(rows->db, request->user);
    return rc;
}

/* The run is ended and synced also after a failure, so that what was done can be undone. */
static int apply(struct running *r, vv_error *err) {
    struct run run = *r->planner->run;
    if (cancel_check(err) < 0 || actors_begin_run(r->fs, &run, err) < 0) return vv_error_code(err);
    r->result->run = run.number;
    int rc = apply_between_snapshots(r, err);
    vv_error later;
    const int ended = actors_end_run(r->fs, run.number, rc < 0, rc < 0 ? &later : err);
    if (rc == 0) rc = ended;
    const int synced = varve_sync(fs_rows(r->fs)->db, rc < 0 ? &later : err);
    return rc < 0 ? rc : synced;
}

static int apply_nothing(const struct running *r, vv_error *err) {
    const struct merge_planner *const planner = r->planner;
    if (planner->begin(planner->context, 0, err) < 0) return vv_error_code(err);
    return planner->finish(planner->context, r->merge, 0, err);
}

/* ---- The whole ---- */

static int report(struct running *r, vv_error *err) {
    const struct merge_request *const request = r->request;
    if (merge_report(r->merge, request->is_dry_run, &request->report, err) < 0)
        return vv_error_code(err);
    const int rc =
        request->obstructed ? request->obstructed(request->report.context, &r->obstacles) : 0;
    return cancel_if_negative(rc, err);
}

/* The outcome is told by the three texts, one after another. */
static int fail_with_conflicts(uint64_t count, const char *before, const char *word,
                               const char *after, vv_error *err) {
    if (count == 0) return 0;
    return vv_fail(err, MERGE_CONFLICTS, "%" PRIu64 " conflict%s%s%s%s", count,
                   count == 1 ? "" : "s", before, word, after);
}

static int run(struct running *r, vv_error *err) {
    const struct merge_request *const request = r->request;
    const struct merge_planner *const planner = r->planner;
    if (prepare(r, err) < 0 || report(r, err) < 0) return vv_error_code(err);
    uint64_t *const conflicts = &r->result->conflicts;
    if (request->is_dry_run) return fail_with_conflicts(*conflicts, "", "", "", err);
    const bool is_stopped = *conflicts > 0 && !request->is_partial;
    if (r->summary.changes == 0) {
        if (!is_stopped && apply_nothing(r, err) < 0) return vv_error_code(err);
        return fail_with_conflicts(*conflicts, ", and nothing else to ", planner->verb, "", err);
    }
    if (is_stopped)
        return fail_with_conflicts(*conflicts, ", so nothing has changed; add --partial to ",
                                   planner->verb, " the rest", err);
    if (obstacles_refuse(&r->obstacles, request->is_forced, err) < 0 || apply(r, err) < 0)
        return vv_error_code(err);
    *conflicts += r->result->counts[MERGE_SKIPPED];
    return fail_with_conflicts(*conflicts, "; the rest has been ", planner->participle, "", err);
}

bool merge_has_changed(const struct merge_result *result) {
    for (int action = 0; action < MERGE_SKIPPED; action++)
        if (result->counts[action] > 0) return true;
    return false;
}

int merge_run(struct fs *fs, const struct merge_request *request,
              const struct merge_planner *planner, struct merge_result *out, vv_error *err) {
    *out = (struct merge_result){0};
    struct running r = {.fs = fs,
                        .request = request,
                        .planner = planner,
                        .result = out,
                        .obstacles = {.fs = fs,
                                      .mount_points = request->mount_points,
                                      .mount_point_count = request->mount_point_count}};
    undo_ops_begin(fs);
    const int rc = run(&r, err);
    undo_ops_end(fs);
    drop_plan(&r);
    return rc;
}
