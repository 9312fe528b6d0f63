/* The requests of `varve runs`, and of an undo that asks where a run was made. */
#include "fs/history/who.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/user_who.h"

struct listing {
    const struct service *service;
    struct rows rows; /* Its table is NULL unless only one branch's runs are wanted. */
    struct reply_stream *out;
};

static int send_run(const struct rows *rows, const struct run *found, struct reply_stream *out) {
    const int has_tree = user_who_run_has_tree(rows->db, found, out->err);
    if (has_tree < 0) return has_tree;
    Wire__Run *const run =
        WIRE_NEW(run, .number = found->number, .parent = found->parent, .uid = found->uid,
                 .is_undo = found->is_undo, .start = found->start, .end = found->end,
                 .status = found->status, .is_running = who_is_running(rows, found),
                 .name = wire_string(found->name), .program = wire_string(found->program),
                 .branch = *found->branch ? wire_string(found->branch) : NULL,
                 .has_is_branch_deleted = !has_tree, .is_branch_deleted = !has_tree);
    return reply_stream_put(out, WIRE_REPLY(RUN, .run = run));
}

static int list_run(void *context, const struct run *run, vv_error *err) {
    (void)err;
    const struct listing *const l = context;
    if (!user_who_may_know_run(l->service, run)) return 0;
    return !l->rows.table || run_is_of_tree(run, &l->rows) ? send_run(&l->rows, run, l->out) : 0;
}

int handle_list_runs(const struct service *service, struct reply_stream *out) {
    struct listing listing = {.service = service, .rows = {.db = service->db}, .out = out};
    struct actor_rows actors;
    if ((service->branch && service_read_rows(service, &listing.rows, out->err) < 0) ||
        actor_rows_find(service->db, &actors, out->err) < 0)
        return vv_error_code(out->err);
    return actor_rows_list_runs(&actors, list_run, &listing, out->err);
}

int handle_find_run(const struct service *service, const char *text, struct reply_stream *out) {
    struct rows rows;
    struct run run;
    if (service_read_rows(service, &rows, out->err) < 0 ||
        user_who_find_run(service, &rows, service->top, text, &run, out->err) < 0)
        return vv_error_code(out->err);
    if (!user_who_may_know_run(service, &run))
        run = (struct run){.number = run.number, .uid = (uint32_t)-1};
    return send_run(&rows, &run, out);
}
