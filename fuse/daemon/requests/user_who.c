#include "fuse/daemon/requests/user_who.h"

#include <inttypes.h>

#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"

/* It says which run was the last, since the user may have had a later one in another terminal. */
static int resolve_run(const struct rows *rows, const char *text, uint32_t uid, struct run *run,
                       struct reply_stream *out) {
    if (!text) return 0;
    if (who_find_run(rows, text, uid, run, out->err) < 0) return vv_error_code(out->err);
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

int user_who_resolve(const struct service *service, const struct rows *rows, const Wire__Who *asked,
                     struct who *who, struct reply_stream *out) {
    *who = (struct who){0};
    if (!asked) return 0;
    struct run run = {0};
    if (resolve_run(rows, asked->run, service->sender.uid, &run, out) < 0 ||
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
