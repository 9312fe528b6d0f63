/* `varve branch create`, `list` and `delete`. */
#include <stdio.h>

#include "base/size.h"
#include "fs/core/branch_rows.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"
#include "tools/common/any_target.h"
#include "tools/common/branch_path.h"
#include "tools/common/output.h"

static int find_writable(const char *path, struct target *out, vv_error *err) {
    struct user_path operand;
    if (any_target_resolve(path, &operand, err) < 0) return vv_error_code(err);
    *out = operand.target;
    if (!user_path_is_read_only(out)) return 0;
    return vv_fail(err, -EROFS, "%s is in a read-only mount; name a writable one, or the store",
                   path);
}

/* ---- create ---- */

static const struct flag at_flag = {"at", 0, "TIME", "start from a past time, or a snapshot"};
static const struct flag from_flag = {"from", 0, "BRANCH", "start from that branch"};

static void announce(struct target *target, const Wire__Branch *made) {
    char time[TIME_TEXT_SIZE];
    time_format(made->forked, time);
    (void)snprintf(target->branch, sizeof target->branch, "%s", made->name);
    struct mount_entry mount;
    vv_error ignored;
    const bool is_mounted = branch_mount_find(target, &mount, &ignored) > 0;
    output_notice("branch '%s' starts from %s%s as of %s%s%s", made->name,
                  made->parent ? "branch " : "the main tree", made->parent ? made->parent : "",
                  time, is_mounted ? ", and is at " : "", is_mounted ? mount.dir : "");
}

static int run_create(const struct arguments *arguments, vv_error *err) {
    Wire__CreateBranch create = WIRE__CREATE_BRANCH__INIT;
    create.name = wire_string(arguments->operands[1]);
    const char *const from = arguments_value(arguments, &from_flag);
    Wire__When at;
    struct target target;
    if (branch_check_name(create.name, err) < 0 || (from && branch_check_name(from, err) < 0) ||
        user_time_parse(arguments_value(arguments, &at_flag), USER_TIME_TO_CHANGE, &at,
                        &create.when, err) < 0 ||
        find_writable(arguments->operands[0], &target, err) < 0)
        return vv_error_code(err);
    if (from) (void)snprintf(target.branch, sizeof target.branch, "%s", from);
    const Wire__Request *const request = WIRE_REQUEST(CREATE_BRANCH, .create_branch = &create);
    struct answer answer = {0};
    const int rc = client_ask_target_one(&target, request, WIRE__REPLY__KIND_BRANCH, &answer, err);
    if (rc == 0) announce(&target, answer.replies.at[0]->branch);
    answer_free(&answer);
    return rc;
}

const struct command branch_create_command = {
    .name = "branch",
    .action = "create",
    .operands = {"TARGET", "NAME"},
    .flags = {&at_flag, &from_flag},
    .summary = "make a branch: a writable copy of any moment",
    .details =
        "Makes a copy of the whole tree, at once and without copying its files, which appears as\n"
        ".varve/branches/NAME in the mount's root. It starts from the present, with every write\n"
        "that has returned, or else from TIME. Its parent is BRANCH, or else the branch that\n"
        "TARGET is in, or else the main tree. NAME has letters, digits, '_', '-' and '.'.",
    .example = "varve branch create ~/work experiment --at 10m-ago",
    .run = run_create,
};

/* ---- list ---- */

static int print_branch(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    const Wire__Branch *const branch = reply->branch;
    char time[TIME_TEXT_SIZE];
    time_format(branch->forked, time);
    printf("%s\t%s\t%s\t%s\t%s\n", branch->name, branch->parent ? branch->parent : "-", time,
           size_format(branch->changed_bytes).text, size_format(branch->own_bytes).text);
    return output_check(err);
}

static int print_branch_json(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    const Wire__Branch *const branch = reply->branch;
    const struct output_field fields[] = {
        {"name", json_string(branch->name)},
        {"parent", branch->parent ? json_string(branch->parent) : json_null()},
        {"forked", output_json_time(branch->forked)},
        {"changed_bytes", output_json_number(branch->changed_bytes)},
        {"own_bytes", output_json_number(branch->own_bytes)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}

static int run_list(const struct arguments *arguments, vv_error *err) {
    struct user_path operand;
    if (any_target_resolve(arguments->operands[0], &operand, err) < 0) return vv_error_code(err);
    operand.target.branch[0] = '\0';
    const struct listener listener = {
        "adding up", WIRE__REPLY__KIND_BRANCH,
        arguments_find(arguments, &json_flag) ? print_branch_json : print_branch, NULL};
    return client_stream(&operand.target,
                         WIRE_REQUEST(LIST_BRANCHES, .list_branches = wire_empty()), &listener,
                         err);
}

const struct command branch_list_command = {
    .name = "branch",
    .action = "list",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "list the branches",
    .details =
        "Prints each branch's name, its parent ('-' for the main tree), the time that it started\n"
        "from, the size of its changes, and about how much space only it holds, with tabs\n"
        "between, in order of name.",
    .example = "varve branch list ~/work",
    .run = run_list,
};

/* ---- delete ---- */

static const struct flag yes_flag = {"yes", 0, NULL,
                                     "even if it is in use, or has unmerged changes"};

static int run_delete(const struct arguments *arguments, vv_error *err) {
    struct target target;
    if (find_writable(arguments->operands[0], &target, err) < 0) return vv_error_code(err);
    target.branch[0] = '\0';
    Wire__DeleteBranch *const asked =
        WIRE_NEW(delete_branch, .name = wire_string(arguments->operands[1]),
                 .force = arguments_find(arguments, &yes_flag) != NULL);
    struct answer answer = {0};
    const int rc = client_ask_target(&target, WIRE_REQUEST(DELETE_BRANCH, .delete_branch = asked),
                                     WIRE__REPLY__KIND_END, &answer, err);
    answer_free(&answer);
    return rc;
}

const struct command branch_delete_command = {
    .name = "branch",
    .action = "delete",
    .operands = {"TARGET", "NAME"},
    .flags = {&yes_flag},
    .summary = "delete a branch, with its history",
    .details =
        "Deletes the branch NAME and its history for good, and gives their space back. Without\n"
        "--yes it refuses while the branch is in use, or has changes that are not merged. It\n"
        "always refuses while the branch has branches of its own.",
    .example = "varve branch delete ~/work experiment",
    .run = run_delete,
};
