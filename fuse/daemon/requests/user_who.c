#include "fuse/daemon/requests/user_who.h"

#include "fuse/daemon/requests/user_time.h"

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
    if ((asked->run && who_find_run(rows, asked->run, service->sender.uid, &run, out->err) < 0) ||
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
