/* The request of `varve runs`. */
#include "fs/history/who.h"
#include "fuse/daemon/requests/handlers.h"

struct listing {
    struct rows rows;
    struct reply_stream *out;
};

static int send_run(void *context, const struct run *found, vv_error *err) {
    (void)err;
    const struct listing *const l = context;
    Wire__Run *const run =
        WIRE_NEW(run, .number = found->number, .parent = found->parent, .uid = found->uid,
                 .is_undo = found->is_undo, .start = found->start, .end = found->end,
                 .status = found->status, .is_running = who_is_running(&l->rows, found),
                 .name = wire_string(found->name), .program = wire_string(found->program));
    return reply_stream_put(l->out, WIRE_REPLY(RUN, .run = run));
}

int handle_list_runs(const struct service *service, struct reply_stream *out) {
    struct listing listing = {.rows = {.db = service->db}, .out = out};
    struct actor_rows actors;
    if (actor_rows_find(service->db, &actors, out->err) < 0) return vv_error_code(out->err);
    return actor_rows_list_runs(&actors, send_run, &listing, out->err);
}
