#include <inttypes.h>
#include <stdio.h>

#include "base/size.h"
#include "tools/common/command.h"
#include "tools/history/shown_paths.h"

static const struct flag bytes_flag = {"bytes", 'b', NULL,
                                       "print only the exact live and history bytes"};

struct report {
    bool is_exact;
    bool has_begun;
};

static void print_sizes(const Wire__Usage *usage) {
    /* The daemon may be older than this command. */
    const bool knows_disk = usage->has_live_disk_bytes;
    printf("%10s\t%10s\t%10s\t%10s", size_format(usage->live_bytes).text,
           knows_disk ? size_format(usage->live_disk_bytes).text : "?",
           size_format(usage->history_bytes).text,
           knows_disk ? size_format(usage->history_disk_bytes).text : "?");
}

static int print_usage(void *context, const Wire__Reply *reply, vv_error *err) {
    struct report *const report = context;
    const Wire__Usage *const usage = reply->usage;
    if (report->is_exact) {
        printf("%" PRIu64 "\t%" PRIu64, usage->live_bytes, usage->history_bytes);
    } else {
        if (!report->has_begun)
            printf("%10s\t%10s\t%10s\t%10s\tPATH\n", "LIVE", "ON DISK", "HISTORY", "ON DISK");
        print_sizes(usage);
    }
    report->has_begun = true;
    if (output_path(usage->path, usage->is_directory, err) < 0) return vv_error_code(err);
    if (usage->is_ignored && !report->is_exact) printf("\t(keeps no history)");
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
        {"live_disk_bytes",
         usage->has_live_disk_bytes ? output_json_number(usage->live_disk_bytes) : json_null()},
        {"history_disk_bytes", usage->has_history_disk_bytes
                                   ? output_json_number(usage->history_disk_bytes)
                                   : json_null()},
        {"keeps_history", json_boolean(!usage->is_ignored)},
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
        "ones too, and then of all PATH. Bytes count once if shared. Beside each figure is\n"
        "about how much it takes on disk, compressed and as deltas.",
    .example = "varve du ~/work",
    .run = run,
};
