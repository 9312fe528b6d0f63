#include "fuse/daemon/requests/user_who.h"

#include <inttypes.h>

#include "fs/history/log.h"
#include "fs/history/message_paths.h"
#include "fs/views/access_cache.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"

int user_who_run_has_tree(struct varve *db, const struct run *run, vv_error *err) {
    if (!*run->branch) return 1;
    struct rows rows = {.db = db};
    const int rc = varve_table_find(db, branch_table_name(BRANCH_TABLE_PREFIX, run->branch).text,
                                    &rows.table, err);
    if (rc < 0) return rc == -ENOENT ? 0 : rc;
    return run_is_of_tree(run, &rows);
}

/* Otherwise it would seem to have changed nothing. */
static int mention_branch(const struct rows *rows, const struct run *run,
                          struct reply_stream *out) {
    if (!*run->branch || run_is_of_tree(run, rows)) return 0;
    const int has_tree = user_who_run_has_tree(rows->db, run, out->err);
    if (has_tree < 0) return has_tree;
    if (!has_tree)
        return reply_stream_notice(
            out, "run %" PRIu32 " was made in a branch '%s' that has been deleted", run->number,
            run->branch);
    return reply_stream_notice(out,
                               "run %" PRIu32
                               " was made in branch '%s'; for what it changed there, "
                               "name a path in %s",
                               run->number, run->branch, message_path_in(run->branch, "").text);
}

bool user_who_may_know_run(const struct service *service, const struct run *run) {
    return run->uid == service->caller.uid || access_is_unlimited(service->access, service->caller);
}

static int stop_at_event(void *context, const struct log_event *event) {
    (void)context;
    (void)event;
    return 1;
}

struct log_scope {
    const struct service *service;
    const struct rows *rows;
    const char *path;
};

static int has_visible_change(const void *context, uint32_t run, vv_error *err) {
    const struct log_scope *const s = context;
    struct access_cache *access = NULL;
    if (access_cache_open(s->service->access, s->service->caller, s->path, &access, err) < 0)
        return vv_error_code(err);
    const struct log_request log = {.path = s->path,
                                    .who = {.run = run, .after_exit = true},
                                    .visit = stop_at_event,
                                    .visibility = access_cache_visibility(access)};
    const int rc = history_log(s->rows, &log, err);
    access_cache_close(access);
    return rc;
}

/* Numbers are handed out in order, so they tell nothing. */
int user_who_find_run(const struct service *service, const struct rows *rows, const char *path,
                      const char *text, struct run *out, vv_error *err) {
    const struct log_scope scope = {service, rows, path};
    const bool is_limited = !access_is_unlimited(service->access, service->caller);
    const struct run_filter filter = {is_limited ? has_visible_change : NULL, &scope};
    return who_find_run(rows, text, service->sender.uid, filter, out, err);
}

/* It says which run was the last, since the user may have had a later one in another terminal. */
static int resolve_run(const struct service *service, const struct rows *rows, const char *path,
                       const char *text, struct run *run, struct reply_stream *out) {
    if (!text) return 0;
    if (user_who_find_run(service, rows, path, text, run, out->err) < 0 ||
        (user_who_may_know_run(service, run) && mention_branch(rows, run, out) < 0))
        return vv_error_code(out->err);
    if (strcmp(text, "last") != 0) return 0;
    char end[TIME_TEXT_SIZE];
    time_format(run->end, end);
    return reply_stream_notice(out, "your last run is %" PRIu32 " (%s), which ended at %s",
                               run->number, *run->name ? run->name : run->program, end);
}

static int resolve_time(struct varve *db, const Wire__When *when, int64_t *time,
                        struct reply_stream *out) {
    if (!when) return 0;
    if (user_time_resolve(db, when, time, out->err) < 0) return vv_error_code(out->err);
    return user_time_announce(when, *time, out);
}

int user_who_resolve_at(const struct service *service, const struct rows *rows, const char *path,
                        const Wire__Who *asked, struct who *who, struct reply_stream *out) {
    *who = (struct who){0};
    if (!asked) return 0;
    struct run run = {0};
    if (resolve_run(service, rows, path, asked->run, &run, out) < 0 ||
        resolve_time(service->db, asked->since, &who->since, out) < 0 ||
        resolve_time(service->db, asked->until, &who->until, out) < 0)
        return vv_error_code(out->err);
    if (asked->until) who->until = VV_MAX(who->until, 1); /* 0 would be no bound. */
    if (asked->until && who->until < who->since)
        return vv_fail(out->err, -EINVAL, "--until '%s' is before --since", asked->until->text);
    who->run = run.number;
    who->has_user = asked->has_uid;
    who->uid = asked->uid;
    who->program = asked->program;
    who->after_exit = asked->after_exit;
    return 0;
}

int user_who_resolve(const struct service *service, const struct rows *rows, const Wire__Who *asked,
                     struct who *who, struct reply_stream *out) {
    return user_who_resolve_at(service, rows, service->top, asked, who, out);
}
