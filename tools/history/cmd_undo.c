#include "tools/history/cmd_undo.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/undo/undo.h"
#include "fs/views/time_text.h"
#include "tools/common/branch_path.h"
#include "tools/common/output.h"
#include "tools/history/cmd_diff.h"
#include "tools/history/who_flags.h"

static const struct flag partial_flag = {"partial", 0, NULL,
                                         "undo what has no conflict, even if something has"};

struct undoing {
    Wire__Undo request;
    struct user_path first; /* The others are in its store. */
    path_list paths;
    struct plan_client client;
};

/* ---- The answer ---- */

static int print_path_word(const struct undoing *u, const char *path, vv_error *err) {
    return plan_client_print_path(&u->client, &u->first.target, path, err);
}

static int print_side(const struct undoing *u, const Wire__Conflict *conflict, bool is_ours,
                      vv_error *err) {
    const char *const path = is_ours ? conflict->our_path : conflict->their_path;
    char time[TIME_TEXT_SIZE];
    time_format(is_ours ? conflict->our_time : conflict->their_time, time);
    printf("  %s varve restore", is_ours ? "as it was:" : "as it is: ");
    if (print_path_word(u, path, err) < 0) return vv_error_code(err);
    printf(" --at %s", time);
    if (strcmp(path, conflict->destination) != 0) {
        fputs(" --to", stdout);
        if (print_path_word(u, conflict->destination, err) < 0) return vv_error_code(err);
    }
    puts(conflict->is_attributes_only ? " --exclude '*'" : " --touch");
    return output_check(err);
}

int undo_print_conflict(const Wire__Conflict *conflict, vv_error *err) {
    fputs("conflict", stdout);
    if (output_path(conflict->path, conflict->is_directory, err) < 0) return vv_error_code(err);
    return output_line("\t", conflict->reason, err);
}

static int print_conflict(const struct undoing *u, const Wire__Conflict *conflict, vv_error *err) {
    if (undo_print_conflict(conflict, err) < 0) return vv_error_code(err);
    if (conflict->is_ours_removal) {
        fputs("  as it was: rm", stdout);
        if (print_path_word(u, conflict->destination, err) < 0) return vv_error_code(err);
        putchar('\n');
    } else if (!conflict->our_time) {
        return 0;
    } else if (print_side(u, conflict, true, err) < 0) {
        return vv_error_code(err);
    }
    return print_side(u, conflict, false, err);
}

int undo_print_outcome(const struct plan_client *client, const struct target *target,
                       const Wire__Undone *undone, vv_error *err) {
    (void)fflush(stdout); /* On a terminal, the conflicts come first. */
    plan_client_conclude(client);
    output_notice("%" PRIu64 " created, %" PRIu64 " changed, %" PRIu64 " renamed, %" PRIu64
                  " deleted; to undo this, run:",
                  undone->created, undone->changed, undone->renamed, undone->deleted);
    fputs("varve undo", stdout);
    /* Through a bind mount, a rename may have reached beyond what that shows. */
    if (plan_client_print_path(client, target, "", err) < 0) return vv_error_code(err);
    printf(" --run %" PRIu32 "\n", undone->run);
    return output_check(err);
}

static int print_outcome(void *context, const Wire__Reply *reply, vv_error *err) {
    const struct undoing *const u = context;
    return undo_print_outcome(&u->client, &u->first.target, reply->undone, err);
}

static int visit_other_reply(void *context, const Wire__Reply *reply, int fd, vv_error *err) {
    struct undoing *const u = context;
    if (reply->kind_case == WIRE__REPLY__KIND_CONFLICT)
        return print_conflict(u, reply->conflict, err);
    return plan_client_visit(&u->client, reply, fd, err);
}

/* ---- The request ---- */

static int add_path(struct undoing *u, const char *text, vv_error *err) {
    const enum user_path_use use = u->request.dry_run ? USER_PATH_READ_EXACT : USER_PATH_CHANGE;
    struct user_path found;
    if (user_path_resolve(text, use, &found, err) < 0) return vv_error_code(err);
    if (u->paths.len == 0) u->first = found;
    if (!target_is_same_tree(&found.target, &u->first.target))
        return vv_fail(err, -EXDEV, "%s is in another store or branch; undo in one at a time",
                       text);
    return path_list_add(&u->paths, found.path, err);
}

/* Without a path, it is all that the working directory's mount shows of its tree. */
static int resolve_paths(const struct arguments *arguments, struct undoing *u, vv_error *err) {
    for (size_t i = 0; i < arguments->repeated.len; i++)
        if (add_path(u, arguments->repeated.at[i], err) < 0) return vv_error_code(err);
    if (u->paths.len > 0) return 0;
    struct user_path here;
    if (user_path_resolve(".", USER_PATH_READ, &here, err) < 0) return vv_error_code(err);
    struct mount_entry shown;
    const int found = *here.target.branch ? branch_mount_find(&here.target, &shown, err) : 0;
    if (found < 0) return found;
    if (*here.target.branch && !found)
        return vv_fail(err, -EINVAL, "name the paths to undo in branch '%s'", here.target.branch);
    return add_path(u, found ? shown.dir : here.target.path, err);
}

/* To undo a run in the whole of the main tree is to undo it in the tree that it was made in. */
static int follow_run(struct undoing *u, vv_error *err) {
    struct target *const target = &u->first.target;
    char *const text = u->request.who->run;
    if (!text || *target->branch || u->paths.len > 1 || *u->paths.at[0]) return 0;
    struct answer answer = {0};
    const int rc = client_ask_target_one(target, WIRE_REQUEST(FIND_RUN, .find_run = text),
                                         WIRE__REPLY__KIND_RUN, &answer, err);
    const Wire__Run *const found = rc == 0 ? answer.replies.at[0]->run : NULL;
    if (found && found->branch && !found->is_branch_deleted) {
        (void)snprintf(target->branch, sizeof target->branch, "%s", found->branch);
        output_notice("run %" PRIu32 " was made in branch '%s', and is undone there", found->number,
                      found->branch);
    }
    answer_free(&answer);
    return rc == -EOPNOTSUPP ? 0 : rc; /* Such a daemon has no branches. */
}

static int ask(struct undoing *u, vv_error *err) {
    u->request.n_paths = u->paths.len;
    u->request.paths = u->paths.at;
    u->request.n_mount_points = u->client.mount_points.len;
    u->request.mount_points = u->client.mount_points.at;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_UNDO;
    request.undo = &u->request;
    request.has_takes_steps = request.takes_steps = u->client.has_mount;
    struct listener listener = {"undoing", WIRE__REPLY__KIND_UNDONE, print_outcome, NULL};
    if (u->request.dry_run) listener = diff_printer;
    listener.context = u;
    return client_exchange(&u->first.target, &request, &listener, visit_other_reply, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct who_flags flags;
    if (who_flags_parse(arguments, USER_TIME_TO_CHANGE, &flags, err) < 0) return vv_error_code(err);
    if (!flags.who.run && !flags.who.since) flags.who.run = wire_string("last");
    struct undoing u = {.request = WIRE__UNDO__INIT};
    u.request.who = &flags.who;
    u.request.dry_run = arguments_find(arguments, &plan_dry_run_flag) != NULL;
    u.request.partial = arguments_find(arguments, &partial_flag) != NULL;
    u.request.force = arguments_find(arguments, &plan_force_flag) != NULL;
    int rc = resolve_paths(arguments, &u, err);
    if (rc >= 0) rc = follow_run(&u, err);
    if (rc >= 0) rc = plan_client_open(&u.client, &u.first.target, err);
    if (rc >= 0) rc = ask(&u, err);
    path_list_free(&u.paths);
    plan_client_close(&u.client);
    return rc;
}

const struct command undo_command = {
    .name = "undo",
    .operands = {"[PATH]..."},
    .flags = {&who_run_flag, &who_by_flag, &who_program_flag, &who_since_flag, &who_until_flag,
              &who_after_exit_flag, &partial_flag, &plan_dry_run_flag, &plan_force_flag},
    .check = who_flags_check,
    .summary = "revert one run's, user's or program's changes, and keep the rest",
    .details =
        "Reverts the chosen changes at or below each PATH, or else in the whole mount that\n"
        "holds the working directory. Without --run or --since, they are those of your last\n"
        "run. Everybody else's changes stay, and a text file that both have changed is merged\n"
        "by lines. If there are conflicts it names each, changes nothing without --partial,\n"
        "and exits with 3. Its last line is the command that undoes it. A run that was made\n"
        "in a branch is undone there.",
    .example = "varve undo ~/work --by alice --since 1h-ago",
    .denial = MERGE_CONFLICTS,
    .run = run,
};
