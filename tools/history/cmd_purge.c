
#include "tools/common/branch_path.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"
#include "tools/history/cmd_diff.h"
#include "tools/history/step_runner.h"

static const struct flag yes_flag = {"yes", 0, NULL, "agree that it cannot be undone"};
static const struct flag dry_run_flag = {"dry-run", 0, NULL,
                                         "only list what would go, and what would stay"};
static const struct flag history_only_flag = {"history-only", 0, NULL,
                                              "free the past contents, and keep the present"};
static const struct flag verbose_flag = {"verbose", 0, NULL,
                                         "name every path that stays, however many"};

static int check(const struct arguments *arguments, vv_error *err) {
    if (arguments_find(arguments, &verbose_flag) && arguments_find(arguments, &history_only_flag))
        return vv_fail(err, -EINVAL, "--verbose does not go with --history-only");
    if (!arguments_find(arguments, &json_flag) || arguments_find(arguments, &dry_run_flag))
        return 0;
    return vv_fail(err, -EINVAL, "--json needs --dry-run");
}

static int ask_for_yes(const struct user_path *operand, const char *action, vv_error *err) {
    return vv_fail(err, -EPERM, "add --yes to %s, in the main tree and every branch: %s", action,
                   operand->absolute);
}

static int purge_past(const struct arguments *arguments, struct user_path *operand, vv_error *err) {
    Wire__PurgePast asked = WIRE__PURGE_PAST__INIT;
    asked.path = operand->path;
    asked.dry_run = arguments_find(arguments, &dry_run_flag) != NULL;
    if (!asked.dry_run && !arguments_find(arguments, &yes_flag))
        return ask_for_yes(operand, "discard the past contents of this for good", err);
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_PURGE_PAST;
    request.purge_past = &asked;
    struct listener listener =
        arguments_find(arguments, &json_flag) ? diff_json_printer : diff_printer;
    if (!asked.dry_run) listener.activity = "discarding";
    return client_stream(&operand->target, &request, &listener, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct user_path operand;
    if (user_path_resolve(arguments->operands[0], USER_PATH_CHANGE, &operand, err) < 0) {
        return vv_error_code(err);
    }
    if (arguments_find(arguments, &history_only_flag)) return purge_past(arguments, &operand, err);
    Wire__Request request = WIRE__REQUEST__INIT;
    request.has_purge_lists_all = true;
    request.purge_lists_all = arguments_find(arguments, &verbose_flag) != NULL;
    if (arguments_find(arguments, &dry_run_flag)) {
        request.kind_case = WIRE__REQUEST__KIND_PURGE_DRY_RUN;
        request.purge_dry_run = operand.path;
        const bool wants_json = arguments_find(arguments, &json_flag);
        return client_stream(&operand.target, &request,
                             wants_json ? &diff_json_printer : &diff_printer, err);
    }
    if (!arguments_find(arguments, &yes_flag)) {
        return ask_for_yes(
            &operand, "erase this for good, from the present, all history and every snapshot", err);
    }
    request.kind_case = WIRE__REQUEST__KIND_PURGE;
    request.purge = operand.path;
    struct mount_entry mount;
    const int has_mount = branch_mount_find(&operand.target, &mount, err);
    if (has_mount < 0) return has_mount;
    request.has_takes_steps = request.takes_steps = has_mount;
    const struct listener listener = {
        .activity = "erasing", .expected = WIRE__REPLY__KIND_END, .context = &mount};
    if (client_exchange(&operand.target, &request, &listener, step_runner_run, err) < 0)
        return vv_error_code(err);
    output_notice("purged %s", operand.absolute);
    return 0;
}

const struct command purge_command = {
    .name = "purge",
    .operands = {"PATH"},
    .flags = {&yes_flag, &history_only_flag, &dry_run_flag, &verbose_flag, &json_flag},
    .check = check,
    .summary = "erase a path from the present and all history",
    .details =
        "Erases everything that is or ever was at or below PATH, from named snapshots too, and\n"
        "all that its directories held under earlier names. When it returns, the store's files\n"
        "no longer hold those bytes, unless another path has the same content. What was moved\n"
        "out of PATH stays. It sums up all that stays, by directory if there is much.\n"
        "With --history-only it frees what the files held in the past, and keeps the present,\n"
        "the named snapshots, and all names and attributes.\n"
        "Either way it acts on that path in the main tree and in every branch.\n"
        "It needs --yes, unless it is a --dry-run.",
    .example = "varve purge ~/work/.env --yes",
    .run = run,
};
