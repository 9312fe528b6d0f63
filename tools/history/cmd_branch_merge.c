#include <stdio.h>

#include "fs/core/branch_rows.h"
#include "fs/undo/merge_run.h"
#include "tools/common/any_target.h"
#include "tools/common/output.h"
#include "tools/history/cmd_diff.h"
#include "tools/history/cmd_undo.h"

static const struct flag partial_flag = {"partial", 0, NULL,
                                         "merge what has no conflict, even if something has"};
static const struct flag take_flag = {"take", 0, "PATH",
                                      "settle the conflicts there with the branch's side"};
static const struct flag keep_flag = {"keep", 0, "PATH",
                                      "settle the conflicts there with the parent's side"};

struct merging {
    Wire__MergeBranch request;
    struct user_path operand; /* Its target's tree is the branch's parent. */
    path_list takes;
    path_list keeps;
    struct plan_client client;
};

/* ---- The answer ---- */

static int print_side(const struct merging *m, const char *label, const struct flag *flag,
                      const char *path, vv_error *err) {
    printf("  %s varve branch merge", label);
    if (plan_client_print_path(&m->client, &m->operand.target, "", err) < 0 ||
        output_shell_word(m->request.name, err) < 0)
        return vv_error_code(err);
    printf(" --partial --%s", flag->name);
    if (output_shell_word(*path ? path : ".", err) < 0) return vv_error_code(err);
    putchar('\n');
    return output_check(err);
}

static int print_conflict(const struct merging *m, const Wire__Conflict *conflict, vv_error *err) {
    int rc = undo_print_conflict(conflict, err);
    if (rc == 0 && conflict->can_be_forced)
        rc = print_side(m, "the branch's:", &take_flag, conflict->our_path, err);
    if (rc == 0 && conflict->can_be_waived)
        rc = print_side(m, "the parent's:", &keep_flag, conflict->our_path, err);
    return rc;
}

static int print_outcome(void *context, const Wire__Reply *reply, vv_error *err) {
    const struct merging *const m = context;
    return undo_print_outcome(&m->client, &m->operand.target, reply->undone, err);
}

static int visit_other_reply(void *context, const Wire__Reply *reply, int fd, vv_error *err) {
    struct merging *const m = context;
    if (reply->kind_case == WIRE__REPLY__KIND_CONFLICT)
        return print_conflict(m, reply->conflict, err);
    return plan_client_visit(&m->client, reply, fd, err);
}

/* ---- The request ---- */

/* A path is from the root, as the conflicts show it. */
static int add_path(path_list *paths, const char *text, vv_error *err) {
    struct buf path = {0};
    for (size_t len; *text; text += len + (text[len] == '/')) {
        len = strcspn(text, "/");
        if (len == 0 || (len == 1 && *text == '.')) continue;
        if (path.len > 0) buf_put_u8(&path, '/');
        buf_put(&path, slice_of(text, len));
    }
    buf_put_u8(&path, '\0');
    int rc = buf_check(&path, err);
    if (rc == 0) rc = path_list_add(paths, (const char *)path.ptr, err);
    buf_free(&path);
    return rc;
}

static int read_paths(const struct arguments *arguments, struct merging *m, vv_error *err) {
    for (size_t i = 0; i < arguments->flags.len; i++) {
        const struct given_flag given = arguments->flags.at[i];
        if (given.flag != &take_flag && given.flag != &keep_flag) continue;
        if (!*given.value) return vv_fail(err, -EINVAL, "--%s needs a path", given.flag->name);
        if (add_path(given.flag == &take_flag ? &m->takes : &m->keeps, given.value, err) < 0)
            return vv_error_code(err);
    }
    for (size_t i = 0; i < m->takes.len; i++)
        for (size_t j = 0; j < m->keeps.len; j++)
            if (strcmp(m->takes.at[i], m->keeps.at[j]) == 0)
                return vv_fail(err, -EINVAL, "give either --take or --keep for '%s'",
                               *m->takes.at[i] ? m->takes.at[i] : ".");
    return 0;
}

static int find_parent(const char *path, struct merging *m, vv_error *err) {
    struct target *const target = &m->operand.target;
    if (branch_check_name(m->request.name, err) < 0 ||
        any_target_resolve(path, &m->operand, err) < 0)
        return vv_error_code(err);
    if (!m->request.dry_run && user_path_is_read_only(target))
        return vv_fail(err, -EROFS, "%s is in a read-only mount; name a writable one, or the store",
                       path);
    (void)snprintf(target->branch, sizeof target->branch, "%s", m->request.name);
    struct answer answer = {0};
    const int rc = client_ask_target_one(
        target, WIRE_REQUEST(DESCRIBE_BRANCH, .describe_branch = wire_empty()),
        WIRE__REPLY__KIND_BRANCH, &answer, err);
    const char *const parent = rc == 0 ? answer.replies.at[0]->branch->parent : NULL;
    (void)snprintf(target->branch, sizeof target->branch, "%s", parent ? parent : "");
    answer_free(&answer);
    return rc;
}

static int ask(struct merging *m, vv_error *err) {
    m->request.n_takes = m->takes.len;
    m->request.takes = m->takes.at;
    m->request.n_keeps = m->keeps.len;
    m->request.keeps = m->keeps.at;
    m->request.n_mount_points = m->client.mount_points.len;
    m->request.mount_points = m->client.mount_points.at;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_MERGE_BRANCH;
    request.merge_branch = &m->request;
    request.has_takes_steps = request.takes_steps = m->client.has_mount;
    struct listener listener = {"merging", WIRE__REPLY__KIND_UNDONE, print_outcome, NULL};
    if (m->request.dry_run) listener = diff_printer;
    listener.context = m;
    const int rc = client_exchange(&m->operand.target, &request, &listener, visit_other_reply, err);
    (void)fflush(stdout); /* In one pipe with the standard error, the conflicts come first. */
    return rc;
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct merging m = {.request = WIRE__MERGE_BRANCH__INIT};
    m.request.name = wire_string(arguments->operands[1]);
    m.request.dry_run = arguments_find(arguments, &plan_dry_run_flag) != NULL;
    m.request.partial = arguments_find(arguments, &partial_flag) != NULL;
    m.request.force = arguments_find(arguments, &plan_force_flag) != NULL;
    int rc = read_paths(arguments, &m, err);
    if (rc >= 0) rc = find_parent(arguments->operands[0], &m, err);
    if (rc >= 0) rc = plan_client_open(&m.client, &m.operand.target, err);
    if (rc >= 0) rc = ask(&m, err);
    path_list_free(&m.takes);
    path_list_free(&m.keeps);
    plan_client_close(&m.client);
    return rc;
}

const struct command branch_merge_command = {
    .name = "branch",
    .action = "merge",
    .operands = {"TARGET", "NAME"},
    .flags = {&partial_flag, &plan_dry_run_flag, &take_flag, &keep_flag, &plan_force_flag},
    .summary = "bring a branch's changes into its parent",
    .details =
        "Applies what the branch NAME has changed since its fork or last merge to its parent.\n"
        "The parent's changes stay, and a text file that both have changed is merged by lines.\n"
        "If there are conflicts it names each, changes nothing without --partial, and exits\n"
        "with 3. --take and --keep may be repeated, and their paths start at the tree's root.\n"
        "Ignored directories are not merged. Its last line is the command that undoes it.",
    .example = "varve branch merge ~/work experiment",
    .denial = MERGE_CONFLICTS,
    .run = run,
};
