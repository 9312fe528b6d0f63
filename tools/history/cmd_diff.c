#include "tools/history/cmd_diff.h"

#include <unistd.h>

#include "fs/core/branch_rows.h"
#include "fuse/daemon/requests/user_time.h"
#include "tools/common/any_target.h"
#include "tools/history/exclude_flag.h"
#include "tools/history/patch_printer.h"
#include "tools/history/who_flags.h"

static const struct flag patch_flag = {"patch", 'p', NULL, "print a patch that 'git apply' takes"};
static const struct flag stat_flag = {"stat", 0, NULL, "count the changed lines of each file"};

/* ---- Listings ---- */

static int print_line(void *paths, const Wire__Reply *reply, vv_error *err) {
    const Wire__Difference *const line = reply->difference;
    fputs(line->letter, stdout);
    if ((line->old_path && shown_path_column(paths, line->old_path, line->is_directory, err) < 0) ||
        shown_path_column(paths, line->path, line->is_directory, err) < 0)
        return vv_error_code(err);
    putchar('\n');
    return 0;
}

static int print_line_from_root(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    struct shown_paths paths = {0};
    const int rc = print_line(&paths, reply, err);
    shown_paths_free(&paths);
    return rc;
}

const struct listener diff_printer = {"comparing", WIRE__REPLY__KIND_DIFFERENCE,
                                      print_line_from_root, NULL};

static int print_json(void *paths, const Wire__Reply *reply, vv_error *err) {
    const Wire__Difference *const line = reply->difference;
    const struct output_field fields[] = {
        {"change", json_string(line->letter)},
        {"path", shown_path_json(paths, line->path, line->is_directory)},
        {"old_path", shown_path_json(paths, line->old_path, line->is_directory)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}

static int print_json_from_root(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    struct shown_paths paths = {0};
    const int rc = print_json(&paths, reply, err);
    shown_paths_free(&paths);
    return rc;
}

const struct listener diff_json_printer = {"comparing", WIRE__REPLY__KIND_DIFFERENCE,
                                           print_json_from_root, NULL};

/* ---- The request ---- */

struct diffing {
    Wire__Diff request;
    Wire__When from;
    Wire__When to;
    struct who_flags who;
    struct user_path operand;
    struct exclude_list excludes;
    struct shown_paths paths;
    bool wants_json;
};

static int check_form(const struct arguments *arguments, vv_error *err) {
    const bool wants_counts = arguments_find(arguments, &stat_flag);
    if (arguments_find(arguments, &patch_flag) &&
        (wants_counts || arguments_find(arguments, &json_flag)))
        return vv_fail(err, -EINVAL, "give either -p or --%s", wants_counts ? "stat" : "json");
    return 0;
}

static void read_form(const struct arguments *arguments, struct diffing *d) {
    const bool wants_hunks = arguments_find(arguments, &patch_flag);
    const bool wants_counts = arguments_find(arguments, &stat_flag);
    d->wants_json = arguments_find(arguments, &json_flag);
    d->request.has_wants_patches = d->request.wants_patches = wants_hunks || wants_counts;
    d->request.has_wants_hunks = d->request.wants_hunks = wants_hunks;
}

static int check(const struct arguments *arguments, vv_error *err) {
    const bool has_from = arguments->operands[1] != NULL;
    const bool names_actors = arguments_find(arguments, &who_run_flag) ||
                              arguments_find(arguments, &who_by_flag) ||
                              arguments_find(arguments, &who_program_flag);
    const bool has_period =
        arguments_find(arguments, &who_since_flag) || arguments_find(arguments, &who_until_flag);
    if (!has_from && !names_actors)
        return vv_fail(err, -EINVAL, "missing 'FROM' or '--run'; see 'varve diff --help'");
    if (has_from && (names_actors || has_period))
        return vv_fail(err, -EINVAL,
                       "give either FROM, or --run, --by, --program, --since and --until");
    return check_form(arguments, err) < 0 ? vv_error_code(err) : who_flags_check(arguments, err);
}

static int read_arguments(const struct arguments *arguments, struct diffing *d, vv_error *err) {
    read_form(arguments, d);
    if (user_time_parse(arguments->operands[1], USER_TIME_TO_READ, &d->from, &d->request.from,
                        err) < 0 ||
        user_time_parse(arguments->operands[2], USER_TIME_TO_READ, &d->to, &d->request.to, err) <
            0 ||
        who_flags_parse(arguments, USER_TIME_TO_READ, &d->who, err) < 0 ||
        user_path_resolve(arguments->operands[0], USER_PATH_READ, &d->operand, err) < 0 ||
        exclude_list_read(arguments, &d->operand, NULL, &d->excludes, err) < 0)
        return vv_error_code(err);
    d->request.path = d->operand.path;
    d->request.who = &d->who.who;
    d->request.n_excludes = d->excludes.globs.len;
    d->request.excludes = d->excludes.globs.at;
    return shown_paths_init(arguments, &d->operand, &d->paths, err);
}

static int print_hunks(void *printer, const Wire__Reply *reply, int fd, vv_error *err) {
    (void)fd;
    const int rc = target_check_reply(reply, WIRE__REPLY__KIND_HUNKS, err);
    return rc < 0 ? rc : patch_print(printer, reply, err);
}

static int ask(struct diffing *d, const Wire__Request *request, vv_error *err) {
    struct listener listener = diff_printer;
    listener.visit = d->wants_json ? print_json : print_line;
    listener.context = &d->paths;
    if (!d->request.wants_patches)
        return client_stream(&d->operand.target, request, &listener, err);

    struct patch_printer printer = {
        .paths = &d->paths, .top = d->operand.path, .wants_hunks = d->request.wants_hunks};
    listener.expected = WIRE__REPLY__KIND_PATCH;
    listener.visit = d->wants_json ? patch_print_json : patch_print_stat;
    if (d->request.wants_hunks) listener.visit = patch_print;
    listener.context = &printer;
    const int rc = client_exchange(&d->operand.target, request, &listener, print_hunks, err);
    vv_error later; /* The first failure is the one to report. */
    if (patch_printer_finish(&printer, rc < 0 ? &later : err) < 0 || rc < 0)
        return vv_error_code(err);
    if (printer.omitted && !isatty(STDOUT_FILENO))
        output_notice("the patch lacks the content of %" PRIu64
                      " file%s; see its lines that start with '#'",
                      printer.omitted, printer.omitted == 1 ? "" : "s");
    return 0;
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct diffing d = {.request = WIRE__DIFF__INIT};
    int rc = read_arguments(arguments, &d, err);
    if (rc == 0) rc = ask(&d, WIRE_REQUEST(DIFF, .diff = &d.request), err);
    shown_paths_free(&d.paths);
    exclude_list_free(&d.excludes);
    return rc;
}

const struct command diff_command = {
    .name = "diff",
    .operands = {"PATH", "[FROM]", "[TO]"},
    .flags = {&patch_flag, &stat_flag, &who_run_flag, &who_by_flag, &who_program_flag,
              &who_since_flag, &who_until_flag, &exclude_flag, &relative_flag, &json_flag},
    .check = check,
    .summary = "show what differs between two times, or what a run did",
    .details = "Prints a letter, a tab and a path from the mount's root for each difference at or\n"
               "below PATH: A added, D deleted, M other content, m other attributes, R renamed,\n"
               "with the old path first. FROM and TO are times or snapshots; TO defaults to now.\n"
               "In their place, --run, --by or --program show only those actors' changes, even in\n"
               "files that others have changed too.",
    .example = "varve diff . --run last -p",
    .run = run,
};

/* ---- Of a branch ---- */

static int run_for_branch(const struct arguments *arguments, vv_error *err) {
    struct diffing d = {.request = WIRE__DIFF__INIT};
    const char *const name = arguments->operands[1];
    if (branch_check_name(name, err) < 0 ||
        any_target_resolve(arguments->operands[0], &d.operand, err) < 0)
        return vv_error_code(err);
    (void)snprintf(d.operand.target.branch, sizeof d.operand.target.branch, "%s", name);
    d.operand.path[0] = '\0';
    d.request.path = d.operand.path;
    read_form(arguments, &d);
    const int rc = ask(&d, WIRE_REQUEST(DIFF_BRANCH, .diff_branch = &d.request), err);
    shown_paths_free(&d.paths);
    return rc;
}

const struct command branch_diff_command = {
    .name = "branch",
    .action = "diff",
    .operands = {"TARGET", "NAME"},
    .flags = {&patch_flag, &stat_flag, &json_flag},
    .check = check_form,
    .summary = "show what a branch has changed and not yet merged",
    .details =
        "Prints, as 'varve diff' does, what the branch NAME has changed since its fork or its\n"
        "last merge, and what a merge has left out for a conflict. Ignored directories, and\n"
        "times, do not count.",
    .example = "varve branch diff ~/work experiment --stat",
    .run = run_for_branch,
};
