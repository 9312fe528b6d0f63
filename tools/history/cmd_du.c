#include <inttypes.h>
#include <stdio.h>

#include "base/size.h"
#include "tools/common/command.h"
#include "tools/history/shown_paths.h"

static const struct flag bytes_flag = {"bytes", 'b', NULL, "print exact numbers, and no heading"};

struct report {
    bool is_exact;
    bool has_begun;
};

static int print_usage(void *context, const Wire__Reply *reply, vv_error *err) {
    struct report *const report = context;
    const Wire__Usage *const usage = reply->usage;
    if (report->is_exact) {
        printf("%" PRIu64 "\t%" PRIu64, usage->live_bytes, usage->history_bytes);
    } else {
        if (!report->has_begun) printf("%10s\t%10s\tPATH\n", "LIVE", "HISTORY");
        printf("%10s\t%10s", size_format(usage->live_bytes).text,
               size_format(usage->history_bytes).text);
    }
    report->has_begun = true;
    if (output_path(usage->path, usage->is_directory, err) < 0) return vv_error_code(err);
    putchar('\n');
    return 0;
}

static int print_usage_json(void *context, const Wire__Reply *reply, vv_error *err) {
    struct shown_paths *const paths = context;
    const Wire__Usage *const usage = reply->usage;
    const struct output_field fields[] = {
        {"path", shown_path_json(paths, usage->path, usage->is_directory)},
        {"live_bytes", output_json_number(usage->live_bytes)},
        {"history_bytes", output_json_number(usage->history_bytes)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct user_path operand;
    if (user_path_resolve(arguments->operands[0], USER_PATH_READ, &operand, err) < 0)
        return vv_error_code(err);
    const Wire__Request *const request = WIRE_REQUEST(USAGE, .usage = operand.path);
    struct report report = {.is_exact = arguments_find(arguments, &bytes_flag)};
    struct shown_paths paths = {0};
    struct listener listener = {"adding up", WIRE__REPLY__KIND_USAGE, print_usage, &report};
    if (arguments_find(arguments, &json_flag)) {
        listener.visit = print_usage_json;
        listener.context = &paths;
    }
    const int rc = client_stream(&operand.target, request, &listener, err);
    shown_paths_free(&paths);
    return rc;
}

const struct command du_command = {
    .name = "du",
    .operands = {"PATH"},
    .flags = {&bytes_flag, &json_flag},
    .summary = "show live and history bytes, by path",
    .details =
        "Prints the live bytes and the history bytes of each name that PATH has held, deleted\n"
        "ones too, and then of all PATH. Bytes count before compression, and once if shared.",
    .example = "varve du ~/work",
    .run = run,
};
