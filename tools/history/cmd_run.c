#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/macros.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/history/supervisor.h"

enum {
    STATUS_NOT_STARTED = 125 /* As in env and timeout. */
};

static const struct flag name_flag = {"name", 0, "NAME", "what --run can call it by"};

static int print_summary(const struct run_mount *mount, uint32_t number,
                         const struct run_summary *s, vv_error *err) {
    const uint64_t total = s->created + s->changed + s->renamed + s->deleted;
    if (total == 0) {
        printf("varve: run %" PRIu32 " changed nothing in ", number);
        return output_line("", mount->dir, err);
    }
    printf("varve: run %" PRIu32 ": %" PRIu64 " created, %" PRIu64 " changed, %" PRIu64
           " renamed, %" PRIu64 " deleted\n",
           number, s->created, s->changed, s->renamed, s->deleted);
    for (size_t i = 0; i < VV_MIN(total, VV_COUNT(s->paths)); i++) {
        printf("  %c ", s->paths[i].letter);
        if (output_line("", s->paths[i].path, err) < 0) return vv_error_code(err);
    }
    if (total > VV_COUNT(s->paths)) printf("  and %" PRIu64 " more\n", total - VV_COUNT(s->paths));
    return 1;
}

static void print_undo_command(const struct run_mount *mount, uint32_t number) {
    vv_error ignored;
    fputs("varve: to undo it: varve undo", stdout);
    (void)output_shell_word(mount->dir, &ignored);
    printf(" --run %" PRIu32 "\n", number);
}

/* Whatever fails here, the exit status is the command's. */
static void conclude(const struct run_mount *mount, const struct run_begin *begin, int status) {
    /* Standard output is the command's alone, and its reader need not wait for the summary. */
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    struct run_end end = {.tag = begin->tag, .status = status, .wants_summary = true};
    vv_error err;
    int has_changes = 1;
    if (run_mount_end(mount, &end, &err) == 0)
        has_changes = print_summary(mount, begin->number, &end.summary, &err);
    else
        output_notice("cannot %s run %" PRIu32 ": %s",
                      end.has_ended ? "summarize" : "record the end of", begin->number, err.msg);
    if (has_changes) print_undo_command(mount, begin->number);
    (void)fflush(stdout);
    clearerr(stdout);
}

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
    int status = 0;
    if (run_mount_find(&mount, err) < 0 ||
        supervisor_run(&mount, &begin, arguments->rest, &status, err) < 0)
        return vv_error_code(err);
    conclude(&mount, &begin, status);
    return supervisor_pass_on(status);
}

const struct command run_command = {
    .name = "run",
    .operands = {"COMMAND..."},
    .takes_command = true,
    .flags = {&name_flag},
    .summary = "run a command, so that its changes can be undone",
    .details =
        "Marks all that COMMAND and its descendants change in the mount that holds the working\n"
        "directory. It passes on the streams, signals and exit status, and ends with a summary\n"
        "and the command that undoes the run, on standard error. It exits with 125 if it\n"
        "cannot start the run.",
    .example = "varve run --name cleanup -- ./cleanup.sh --all",
    .failure_status = STATUS_NOT_STARTED,
    .run = run,
};
