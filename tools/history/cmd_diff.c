#include "tools/history/cmd_diff.h"

#include <stdio.h>

#include "fuse/daemon/requests/user_time.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"

static int print_difference(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    const Wire__Difference *const line = reply->difference;
    fputs(line->letter, stdout);
    if ((line->old_path && output_path(line->old_path, line->is_directory, err) < 0) ||
        output_path(line->path, line->is_directory, err) < 0) {
        return vv_error_code(err);
    }
    putchar('\n');
    return 0;
}

const struct listener diff_printer = {"comparing", WIRE__REPLY__KIND_DIFFERENCE, print_difference,
                                      NULL};

static int run(const struct arguments *arguments, vv_error *err) {
    Wire__Diff diff = WIRE__DIFF__INIT;
    Wire__When from;
    Wire__When to;
    struct user_path operand;
    if (user_time_parse(arguments->operands[1], &from, &diff.from, err) < 0 ||
        user_time_parse(arguments->operands[2], &to, &diff.to, err) < 0 ||
        user_path_resolve(arguments->operands[0], USER_PATH_READ, &operand, err) < 0) {
        return vv_error_code(err);
    }
    diff.path = operand.path;
    const Wire__Request *const request = WIRE_REQUEST(DIFF, .diff = &diff);
    return client_stream(&operand.target, request, &diff_printer, err);
}

const struct command diff_command = {
    .name = "diff",
    .operands = {"PATH", "FROM", "[TO]"},
    .summary = "list what differs between two times",
    .details = "Prints a letter, a tab and a path from the mount's root for each difference at or\n"
               "below PATH: A added, D deleted, M other content, m other attributes, R renamed,\n"
               "with the old path first. FROM and TO are times or snapshots; TO defaults to now.",
    .example = "varve diff ~/work yesterday",
    .run = run,
};
