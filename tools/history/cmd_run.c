#include <stdio.h>
#include <unistd.h>

#include "tools/common/command.h"
#include "tools/history/run_conclusion.h"

enum {
    STATUS_NOT_STARTED = 125 /* As in env and timeout. */
};

static const struct flag name_flag = {"name", 0, "NAME", "what --run can call it by"};
static const struct flag in_branch_flag = {"branch", 0, "BRANCH",
                                           "run it in that branch, which is made if need be"};

static int run(const struct arguments *arguments, vv_error *err) {
    const char *const name = arguments_value(arguments, &name_flag);
    if (name && (!*name || strlen(name) > RUN_MAX_NAME))
        return vv_fail(err, -EINVAL, "a run's name must have 1 to %d bytes", RUN_MAX_NAME);
    struct run_begin begin = {0};
    snprintf(begin.name, sizeof begin.name, "%s", name ? name : "");
    /* A command that was quoted whole by mistake has its arguments in this word. */
    const char *const program = arguments->rest[0];
    const size_t len = access(program, F_OK) == 0 ? strlen(program) : strcspn(program, " =");
    const char *const slash = memrchr(program, '/', len);
    const char *const start = slash ? slash + 1 : program;
    snprintf(begin.program, sizeof begin.program, "%.*s", (int)(program + len - start), start);

    struct run_mount mount;
    struct run_outcome outcome = {0};
    struct run_branch branch;
    const char *const branch_name = arguments_value(arguments, &in_branch_flag);
    if (branch_name &&
        (run_mount_find(&mount, err) < 0 || run_branch_enter(branch_name, &branch, err) < 0))
        return vv_error_code(err);
    char working_dir[PATH_MAX];
    if (!getcwd(working_dir, sizeof working_dir))
        return vv_fail_errno(err, "cannot use the working directory");
    if (run_mount_find(&mount, err) < 0 ||
        supervisor_run(&mount, &begin, arguments->rest, &outcome, err) < 0)
        return vv_error_code(err);
    run_conclude(&mount, &begin, &outcome, working_dir, branch_name ? &branch : NULL);
    supervisor_exit_as(outcome.status);
}

const struct command run_command = {
    .name = "run",
    .operands = {"COMMAND..."},
    .takes_command = true,
    .flags = {&name_flag, &in_branch_flag},
    .summary = "run a command, so that its changes can be undone",
    .details =
        "Marks all that COMMAND and its descendants change in the mount that holds the working\n"
        "directory. It passes on the streams, signals and exit status, and ends with a summary\n"
        "and the command that undoes the run, on standard error. It exits with 125 if it\n"
        "cannot start the run.\n\n"
        "With --branch, COMMAND has the branch where the mount was, and the same working\n"
        "directory in it. That takes root or a user namespace.",
    .example = "varve run --name cleanup -- ./cleanup.sh --all",
    .failure_status = STATUS_NOT_STARTED,
    .run = run,
};
