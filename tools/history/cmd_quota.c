#include <stdio.h>

#include "base/size.h"
#include "tools/common/any_target.h"
#include "tools/common/command.h"
#include "tools/history/shown_paths.h"

/* ---- set and remove ---- */

static const struct flag history_flag = {"history", 0, "SIZE",
                                         "the limit on its history; otherwise the same"};

static int report_excess(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context, (void)err;
    const Wire__Quota *const quota = reply->quota;
    if (quota->live_bytes > quota->live_limit)
        output_notice("it already holds %s, so nothing can be added until some is deleted",
                      size_format(quota->live_bytes).text);
    if (quota->history_bytes >= quota->history_limit)
        output_notice("it already has %s of history, so the next write there thins what is over "
                      "24 hours old, and is refused if that is not enough",
                      size_format(quota->history_bytes).text);
    return 0;
}

static int send_limits(const char *dir, uint64_t live_limit, uint64_t history_limit,
                       vv_error *err) {
    struct user_path operand;
    if (user_path_resolve(dir, USER_PATH_CHANGE, &operand, err) < 0) return vv_error_code(err);
    Wire__SetQuota *const set = WIRE_NEW(set_quota, .path = operand.path, .live_limit = live_limit,
                                         .history_limit = history_limit);
    const struct listener listener = {"adding up", WIRE__REPLY__KIND_QUOTA, report_excess, NULL};
    return client_stream(&operand.target, WIRE_REQUEST(SET_QUOTA, .set_quota = set), &listener,
                         err);
}

static int run_set(const struct arguments *arguments, vv_error *err) {
    const char *const history = arguments_value(arguments, &history_flag);
    uint64_t live_limit = 0;
    uint64_t history_limit = 0;
    if (size_parse_limit(arguments->operands[1], &live_limit, err) < 0 ||
        size_parse_limit(history ? history : arguments->operands[1], &history_limit, err) < 0)
        return vv_error_code(err);
    return send_limits(arguments->operands[0], live_limit, history_limit, err);
}

static int run_remove(const struct arguments *arguments, vv_error *err) {
    return send_limits(arguments->operands[0], 0, 0, err);
}

/* ---- list ---- */

static int print_quota(void *context, const Wire__Reply *reply, vv_error *err) {
    bool *const has_begun = context;
    const Wire__Quota *const quota = reply->quota;
    if (!*has_begun) printf("%10s\t%10s\t%10s\t%10s\tPATH\n", "LIVE", "LIMIT", "HISTORY", "LIMIT");
    *has_begun = true;
    printf("%10s\t%10s\t%10s\t%10s", size_format(quota->live_bytes).text,
           size_format(quota->live_limit).text, size_format(quota->history_bytes).text,
           size_format(quota->history_limit).text);
    if (output_path(quota->path, true, err) < 0) return vv_error_code(err);
    putchar('\n');
    return 0;
}

static int print_quota_json(void *paths, const Wire__Reply *reply, vv_error *err) {
    const Wire__Quota *const quota = reply->quota;
    const struct output_field fields[] = {
        {"path", shown_path_json(paths, quota->path, true)},
        {"live_bytes", output_json_number(quota->live_bytes)},
        {"live_limit", output_json_number(quota->live_limit)},
        {"history_bytes", output_json_number(quota->history_bytes)},
        {"history_limit", output_json_number(quota->history_limit)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}

static int run_list(const struct arguments *arguments, vv_error *err) {
    struct user_path operand;
    if (any_target_resolve(arguments->operands[0], &operand, err) < 0) return vv_error_code(err);
    bool has_begun = false;
    struct shown_paths paths = {0};
    struct listener listener = {"adding up", WIRE__REPLY__KIND_QUOTA, print_quota, &has_begun};
    if (arguments_find(arguments, &json_flag)) {
        listener.visit = print_quota_json;
        listener.context = &paths;
    }
    const int rc = client_stream(
        &operand.target, WIRE_REQUEST(LIST_QUOTAS, .list_quotas = wire_empty()), &listener, err);
    shown_paths_free(&paths);
    return rc;
}

const struct command quota_set_command = {
    .name = "quota",
    .action = "set",
    .operands = {"DIR", "SIZE"},
    .flags = {&history_flag},
    .summary = "limit a directory's files, and their history",
    .details =
        "Limits all that is below DIR to SIZE, such as 10G, and its history to as much again.\n"
        "Deleting frees the first. When the history is full, what is over 24 hours old is\n"
        "thinned, oldest first. Writers get EDQUOT at either limit, but can always delete.\n"
        "df shows the quota in DIR.",
    .example = "varve quota set /srv/share/bob 10G --history 20G",
    .run = run_set,
};

const struct command quota_remove_command = {
    .name = "quota",
    .action = "remove",
    .operands = {"DIR"},
    .summary = "remove a directory's quota",
    .details = "Removes both limits. History that they have thinned does not come back.",
    .example = "varve quota remove /srv/share/bob",
    .run = run_remove,
};

const struct command quota_list_command = {
    .name = "quota",
    .action = "list",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "list the quotas, and how much of each is used",
    .details =
        "Prints each directory that has a quota, after its live bytes, its history, and the\n"
        "limit on each.",
    .example = "varve quota list /srv/share",
    .run = run_list,
};
