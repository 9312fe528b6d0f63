#include "tools/history/who_flags.h"

#include <inttypes.h>
#include <pwd.h>

#include "fuse/daemon/requests/user_time.h"

const struct flag who_run_flag = {"run", 0, "RUN", "only this run: a name, a number or 'last'"};
const struct flag who_by_flag = {"by", 0, "USER", "only this user's changes"};
const struct flag who_program_flag = {"program", 0, "NAME",
                                      "only this program's, and those of what it started"};
const struct flag who_since_flag = {"since", 0, "TIME", "only what is later than this"};
const struct flag who_until_flag = {"until", 0, "TIME", "only what is not later than this"};
const struct flag who_after_exit_flag = {"after-exit", 0, NULL,
                                         "also what the run did after its command exited"};

static int parse_user(const char *text, uint32_t *uid, vv_error *err) {
    const struct passwd *const user = getpwnam(text);
    const unsigned long long number = user ? user->pw_uid : strtoull(text, NULL, 10);
    if (!user && (!*text || text[strspn(text, "0123456789")] || number > UINT32_MAX))
        return vv_fail(err, -EINVAL, "there is no user '%s'; give a name or a number", text);
    *uid = (uint32_t)number;
    return 0;
}

int who_flags_check(const struct arguments *arguments, vv_error *err) {
    const bool has_user = arguments_find(arguments, &who_by_flag);
    if ((!has_user && !arguments_find(arguments, &who_program_flag)) ||
        arguments_find(arguments, &who_since_flag) || arguments_find(arguments, &who_run_flag))
        return 0;
    return vv_fail(err, -EINVAL, "--%s needs --since, as in '--since 1h-ago'",
                   has_user ? "by" : "program");
}

int who_flags_parse(const struct arguments *arguments, enum user_time_use use,
                    struct who_flags *out, vv_error *err) {
    Wire__Who *const who = &out->who;
    wire__who__init(who);
    const char *const user = arguments_value(arguments, &who_by_flag);
    const char *const program = arguments_value(arguments, &who_program_flag);
    const char *const slash = program ? strrchr(program, '/') : NULL;
    who->run = wire_string(arguments_value(arguments, &who_run_flag));
    who->program = wire_string(slash ? slash + 1 : program); /* Only names are recorded. */
    who->has_uid = user != NULL;
    who->has_after_exit = who->after_exit = arguments_find(arguments, &who_after_exit_flag) != NULL;
    if ((user && parse_user(user, &who->uid, err) < 0) ||
        user_time_parse(arguments_value(arguments, &who_since_flag), use, &out->since, &who->since,
                        err) < 0 ||
        user_time_parse(arguments_value(arguments, &who_until_flag), use, &out->until, &who->until,
                        err) < 0)
        return vv_error_code(err);
    if ((who->run && !*who->run) || (program && !*who->program))
        return vv_fail(err, -EINVAL, "--%s needs a name",
                       program && !*who->program ? "program" : "run");
    return 0;
}

const char *who_user_name(uint32_t uid) {
    static char name[LOGIN_NAME_MAX];
    static uint32_t named;
    if (*name && named == uid) return name;
    const struct passwd *const user = getpwuid(uid);
    if (user)
        snprintf(name, sizeof name, "%s", user->pw_name);
    else
        snprintf(name, sizeof name, "%" PRIu32, uid);
    named = uid;
    return name;
}
