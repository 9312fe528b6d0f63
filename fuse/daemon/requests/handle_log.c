#include "fs/history/bursts.h"
#include "fs/history/who_diff.h"
#include "fuse/daemon/requests/directory_rules.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/user_who.h"
#include "fuse/daemon/requests/visible_paths.h"

struct logging {
    struct reply_stream *out;
    struct who_matcher *actors; /* NULL if they are not wanted. */
    struct run run;             /* The last that was looked up. */
    bool has_sent;
};

static const Wire__Event__Kind wire_kinds[] = {
    [EVENT_EXISTED] = WIRE__EVENT__KIND__EXISTED,
    [EVENT_CREATED] = WIRE__EVENT__KIND__CREATED,
    [EVENT_SAVED] = WIRE__EVENT__KIND__SAVED,
    [EVENT_WRITTEN] = WIRE__EVENT__KIND__WRITTEN,
    [EVENT_ATTRIBUTES] = WIRE__EVENT__KIND__ATTRIBUTES,
    [EVENT_RENAMED] = WIRE__EVENT__KIND__RENAMED,
    [EVENT_DELETED] = WIRE__EVENT__KIND__DELETED,
};

static int describe(struct logging *l, uint32_t uid, const char *program, uint32_t run,
                    Wire__Author *out) {
    wire__author__init(out);
    out->uid = uid;
    out->program = wire_string(program);
    if (run == 0) return 0;
    out->has_run = true;
    out->run = run;
    const int found = l->run.number == run ? 1 : who_get_run(l->actors, run, &l->run, l->out->err);
    if (found > 0 && *l->run.name) out->run_name = l->run.name;
    return VV_MIN(found, 0);
}

static int send_event(void *context, const struct log_event *found) {
    struct logging *const l = context;
    l->has_sent = true;
    Wire__Event event = WIRE__EVENT__INIT;
    event.time = found->time;
    event.kind = wire_kinds[found->kind];
    event.path = wire_string(found->path);
    event.old_path = wire_string(found->old_path);
    event.is_directory = found->is_directory;
    event.size = found->size;

    const struct actor *actor = NULL;
    Wire__Author author;
    if ((l->actors && who_get_actor(l->actors, found->actor, &actor, l->out->err) < 0) ||
        (actor && describe(l, actor->uid, actor_program(actor), actor->run, &author) < 0))
        return vv_error_code(l->out->err);
    if (actor) {
        author.has_is_after_exit = author.is_after_exit = (actor->exited & 1) != 0;
        event.author = &author;
    }
    return reply_stream_put(l->out, WIRE_REPLY(EVENT, .event = &event));
}

static int send_burst(void *context, const struct burst *found) {
    struct logging *const l = context;
    l->has_sent = true;
    uint64_t counts[VV_COUNT(wire_kinds)];
    for (size_t i = 0; i < VV_COUNT(counts); i++) counts[wire_kinds[i]] = found->counts[i];
    Wire__Burst burst = WIRE__BURST__INIT;
    burst.first = found->first;
    burst.last = found->last;
    burst.n_counts = VV_COUNT(counts);
    burst.counts = counts;
    burst.path = wire_string(found->path);
    burst.is_directory = found->is_directory;

    Wire__Author author;
    if (describe(l, found->uid, found->program, found->run, &author) < 0)
        return vv_error_code(l->out->err);
    if (found->run && found->run == l->run.number && *l->run.program)
        author.program = l->run.program;
    author.has_is_after_exit = author.is_after_exit = found->is_after_exit;
    if (found->has_actor) burst.author = &author;
    return reply_stream_put(l->out, WIRE_REPLY(BURST, .burst = &burst));
}

static int send_log(const struct rows *rows, const Wire__Log *asked,
                    const struct log_request *request, struct logging *l) {
    vv_error *const err = l->out->err;
    if ((asked->wants_actors || asked->wants_bursts) &&
        who_open(rows, &(struct who){0}, &l->actors, err) < 0)
        return vv_error_code(err);
    if (!asked->wants_bursts) return history_log(rows, request, err);
    struct actor asker = {0};
    for (size_t i = 0; i < asked->n_askers; i++) actor_add_program(&asker, asked->askers[i]);
    return history_log_bursts(rows, request, &asker, send_burst, l, err);
}

/* A thinned change has no actor, and leaving it out must not pass for its never having been made.
 */
static int warn_if_thinned(const struct rows *rows, const struct who *who,
                           struct reply_stream *out) {
    const int is_partial = who_names_actors(who) ? history_diff_is_partial(rows, who, out->err) : 0;
    if (is_partial <= 0) return is_partial;
    return reply_stream_notice(out, USER_WHO_THINNED
                               "; leave out --run, --by and --program to see all that is kept");
}

int handle_log(const struct service *service, const Wire__Log *request, struct reply_stream *out) {
    struct rows rows;
    struct excludes excludes = {0};
    struct logging logging = {.out = out};
    struct log_request log = {.path = request->path,
                              .excludes = &excludes,
                              .only_deletions = request->only_deletions,
                              .visit = send_event,
                              .context = &logging};
    struct access_cache *access = NULL;
    int rc = service_read_rows(service, &rows, out->err);
    if (rc == 0)
        rc = access_cache_open(service->access, service->caller, log.path, &access, out->err);
    if (rc == 0) rc = user_who_resolve_at(service, &rows, log.path, request->who, &log.who, out);
    log.visibility = access_cache_visibility(access);
    log.who.after_exit = true;
    if (rc == 0)
        rc = excludes_add(&excludes, (const char *const *)request->excludes, request->n_excludes,
                          out->err);
    if (rc == 0) rc = send_log(&rows, request, &log, &logging);
    /* A mistyped path must not pass for one where nothing happened. */
    if (rc == 0 && !logging.has_sent)
        rc = visible_path_require(access, &rows, request->path, out->err);
    if (rc >= 0) rc = warn_if_thinned(&rows, &log.who, out);
    if (rc >= 0) rc = directory_rules_explain(&rows, access, request->path, out);
    if (rc >= 0) rc = visible_path_warn_if_closed(access, &rows, request->path, out);
    access_cache_close(access);
    who_close(logging.actors);
    excludes_free(&excludes);
    return VV_MIN(rc, 0);
}
