/* `varve retain` sets the retention policy, and `varve gc` applies it at once. */
#include <stdio.h>

#include "base/duration.h"
#include "base/size.h"
#include "rpc/messages.h"
#include "tools/common/any_target.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/lock_text.h"
#include "tools/common/output.h"

static const struct flag table_flag = {"table", 0, "TABLE", "that table's policy, not the store's"};
static const struct flag path_flag = {"path", 0, "DIR", "that directory's policy, not the store's"};
static const struct flag yes_flag = {"yes", 0, NULL, "agree to a policy that keeps less"};

static void explain_locks(const Wire__Policy *policy, const char *subject) {
    const struct varve_lock lock = wire_to_lock(policy->lock);
    const struct lock_text weakening = lock_describe_weakening(&lock);
    if (*weakening.text) output_notice("the lock %s", weakening.text);
    if (policy->store_lock_ns > lock.age_ns)
        output_notice("the store's lock:%s covers this %s too",
                      duration_format(policy->store_lock_ns).text, subject);
}

/* A branch does not stand for the other trees, as a store or its mount point does. */
static bool is_in_target(const char *path, const struct target *target, struct user_path *out,
                         vv_error *err) {
    if (user_path_resolve(path, USER_PATH_READ_EXACT, out, err) < 0) return false;
    if (strcmp(out->target.store, target->store) != 0)
        vv_error_set(err, -EINVAL, "%s is in another store than %s", path, target->path);
    else if (*target->branch && !target_is_same_tree(&out->target, target))
        vv_error_set(err, -EINVAL, "%s is not in branch '%s'", path, target->branch);
    else
        return true;
    return false;
}

/* A relative DIR starts at the working directory or, if that is outside the target, at TARGET. */
static int find_directory(const struct user_path *target, const char *dir, struct user_path *out,
                          vv_error *err) {
    if (is_in_target(dir, &target->target, out, err)) return 0;
    char below[PATH_MAX];
    if (!*dir || *dir == '/' ||
        snprintf(below, sizeof below, "%s/%s", target->absolute, dir) >= PATH_MAX)
        return vv_error_code(err);
    return is_in_target(below, &target->target, out, err) ? 0 : vv_error_code(err);
}

static int check_retain(const struct arguments *arguments, vv_error *err) {
    if (!arguments_find(arguments, &table_flag) || !arguments_find(arguments, &path_flag)) return 0;
    return vv_fail(err, -EINVAL, "choose --table or --path");
}

static int run_retain(const struct arguments *arguments, vv_error *err) {
    const char *const dir = arguments_value(arguments, &path_flag);
    struct user_path found = {0};
    Wire__Retain retain = WIRE__RETAIN__INIT;
    retain.table = wire_string(arguments_value(arguments, &table_flag));
    retain.policy = wire_string(arguments->operands[1]);
    retain.may_shorten = arguments_find(arguments, &yes_flag) != NULL;
    struct user_path target;
    if (any_target_resolve(arguments->operands[0], &target, err) < 0 ||
        (dir && find_directory(&target, dir, &found, err) < 0))
        return vv_error_code(err);
    if (!dir && *target.path && retain.policy && !retain.table)
        return vv_fail(err, -EINVAL,
                       "%s is below the root; add --path %s for that directory alone, or name %s "
                       "for the whole store",
                       arguments->operands[0], arguments->operands[0],
                       any_target_whole(&target.target));
    retain.path = *found.path ? found.path : NULL;
    const Wire__Request *const request =
        retain.path ? WIRE_REQUEST(RETAIN_DIRECTORY, .retain_directory = &retain)
                    : WIRE_REQUEST(RETAIN, .retain = &retain);
    struct answer answer = {0};
    int rc = client_ask_target_one(dir ? &found.target : &target.target, request,
                                   WIRE__REPLY__KIND_POLICY, &answer, err);
    if (rc == 0) {
        const Wire__Policy *const policy = answer.replies.at[0]->policy;
        if (policy->is_inherited && retain.table)
            output_notice("table '%s' follows the store", retain.table);
        explain_locks(policy, retain.table ? "table" : "directory");
        rc = output_line("", policy->text, err);
    }
    answer_free(&answer);
    return rc;
}

const struct command retain_command = {
    .name = "retain",
    .operands = {"TARGET", "[POLICY]"},
    .flags = {&path_flag, &table_flag, &yes_flag},
    .check = check_retain,
    .summary = "show or set how long history is kept",
    .details =
        "Sets the policy if one is given, and prints it. all:48h+hourly:14d+daily:90d keeps\n"
        "every instant for 48 hours, then one an hour, then one a day. There are also weekly:\n"
        "and monthly:, and all:forever and all:0 are valid.\n"
        "With +max:200G, old history goes early to keep the store that small,\n"
        "but never the last 24 hours. Named snapshots are always kept. A policy that keeps\n"
        "less needs --yes.\n\n"
        "With --path, the policy is that directory's own, shorter or longer than the store's.\n"
        "Each past instant follows the directory that a file was in then. The POLICY 'inherit'\n"
        "removes it.\n\n"
        "With +lock:7d, nobody can remove anything of the last 7 days through varve, not even\n"
        "root or on a full disk, and a shorter lock, or none, takes effect only after 7 days.",
    .example = "varve retain ~/work all:7d+daily:365d",
    .run = run_retain,
};

static const struct flag dry_run_flag = {"dry-run", 0, NULL, "only say how much would be freed"};

static int run_gc(const struct arguments *arguments, vv_error *err) {
    Wire__Collect collect = WIRE__COLLECT__INIT;
    collect.dry_run = arguments_find(arguments, &dry_run_flag) != NULL;
    collect.policy = wire_string(arguments->operands[1]);
    const Wire__Request *const request = WIRE_REQUEST(COLLECT, .collect = &collect);
    struct answer answer = {0};
    const int rc =
        client_ask_one(arguments->operands[0], request, WIRE__REPLY__KIND_FREED, &answer, err);
    if (rc == 0) {
        printf("%s %s\n", collect.dry_run ? "would free about" : "freed",
               size_format(answer.replies.at[0]->freed->bytes).text);
    }
    answer_free(&answer);
    return rc;
}

const struct command gc_command = {
    .name = "gc",
    .operands = {"TARGET", "[POLICY]"},
    .flags = {&dry_run_flag},
    .summary = "apply the retention policy now, and free the space",
    .details =
        "Removes the history that the policy no longer keeps, and returns once the space is\n"
        "free. A mount also does this by itself, in its own time. With --dry-run nothing\n"
        "changes, and a POLICY may be tried in place of the store's.",
    .example = "varve gc ~/work --dry-run all:24h+daily:30d",
    .run = run_gc,
};
