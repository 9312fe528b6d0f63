#include <inttypes.h>
#include <stdio.h>

#include "base/macros.h"
#include "fs/views/time_text.h"
#include "tools/common/any_target.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"
#include "tools/history/who_flags.h"

static const char *state_of(const Wire__Run *run) {
    if (run->end) return run->status < 0 ? "killed" : "exited";
    return run->is_running ? "running" : "lost";
}

static int print_column(const char *text, vv_error *err) {
    putchar('\t');
    return output_text(*text ? text : "-", err);
}

static int print_run(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    const Wire__Run *const run = reply->run;
    char start[TIME_TEXT_SIZE];
    time_format(run->start, start);
    printf("%" PRIu32 "\t%s\t%s", run->number, start, state_of(run));
    if (run->end) printf(" %d", abs(run->status));
    if (print_column(who_user_name(run->uid), err) < 0 || print_column(run->program, err) < 0 ||
        print_column(run->name, err) < 0)
        return vv_error_code(err);
    if (run->branch) printf("\t%sbranch %s", run->is_branch_deleted ? "deleted " : "", run->branch);
    if (run->parent) printf("\tin %" PRIu32, run->parent);
    putchar('\n');
    return 0;
}

static json_t *text_or_null(const char *text) {
    return *text ? output_json_path(text) : json_null();
}

static int print_run_as_json(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    const Wire__Run *const run = reply->run;
    const struct output_field fields[] = {
        {"run", output_json_number(run->number)},
        {"name", text_or_null(run->name)},
        {"program", text_or_null(run->program)},
        {"user", output_json_path(who_user_name(run->uid))},
        {"uid", output_json_number(run->uid)},
        {"start", output_json_time(run->start)},
        {"end", run->end ? output_json_time(run->end) : json_null()},
        {"state", json_string(state_of(run))},
        {"status", run->end && run->status >= 0 ? json_integer(run->status) : json_null()},
        {"signal", run->end && run->status < 0 ? json_integer(-run->status) : json_null()},
        {"parent", run->parent ? output_json_number(run->parent) : json_null()},
        {"branch", run->branch ? json_string(run->branch) : json_null()},
        {"undo", json_boolean(run->is_undo)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    const char *const given = arguments->operands[0] ? arguments->operands[0] : ".";
    struct user_path operand;
    /* The working directory may have been deleted, by the very run that is looked for. */
    const int found = user_path_locate(given, &operand, err);
    if (found < 0 || (!found && any_target_resolve(given, &operand, err) < 0))
        return vv_error_code(err);
    const bool as_json = arguments_find(arguments, &json_flag);
    const struct listener listener = {"reading runs", WIRE__REPLY__KIND_RUN,
                                      as_json ? print_run_as_json : print_run, NULL};
    return client_stream(&operand.target, WIRE_REQUEST(LIST_RUNS, .list_runs = wire_empty()),
                         &listener, err);
}

const struct command runs_command = {
    .name = "runs",
    .operands = {"[TARGET]"},
    .flags = {&json_flag},
    .summary = "list the runs and the undos",
    .details =
        "Prints each run's number, start, outcome, user, program and name, with tabs between,\n"
        "oldest first. Then come its branch, and the number of the run that it is within, if it\n"
        "has those. TARGET may be any path in a mount, and is the working directory unless\n"
        "given. For one in a branch, only the runs of that branch are listed.",
    .example = "varve runs ~/work --json",
    .run = run,
};
