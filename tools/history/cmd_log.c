#include <inttypes.h>
#include <stdio.h>

#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"

static const struct flag since_flag = {"since", 0, "TIME", "only what is later than this"};

static const char *word_for(Wire__Event__Kind kind) {
    static const char *const words[] = {
        [WIRE__EVENT__KIND__EXISTED] = "existed",       [WIRE__EVENT__KIND__CREATED] = "created",
        [WIRE__EVENT__KIND__SAVED] = "saved",           [WIRE__EVENT__KIND__WRITTEN] = "written",
        [WIRE__EVENT__KIND__ATTRIBUTES] = "attributes", [WIRE__EVENT__KIND__RENAMED] = "renamed",
        [WIRE__EVENT__KIND__DELETED] = "deleted",
    };
    return (size_t)kind < VV_COUNT(words) ? words[kind] : "changed";
}

static int print_event(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)context;
    const Wire__Event *const event = reply->event;
    char time[TIME_TEXT_SIZE];
    time_format(event->time, time);
    printf("%s\t%s\t", time, word_for(event->kind));
    if (event->is_directory) {
        putchar('-');
    } else {
        printf("%" PRIu64, event->size);
    }
    if ((event->old_path && output_path(event->old_path, event->is_directory, err) < 0) ||
        output_path(event->path, event->is_directory, err) < 0) {
        return vv_error_code(err);
    }
    putchar('\n');
    return 0;
}

static int run(const struct arguments *arguments, vv_error *err) {
    Wire__Log log = WIRE__LOG__INIT;
    Wire__When since;
    struct user_path operand;
    if (user_time_parse(arguments_value(arguments, &since_flag), &since, &log.since, err) < 0 ||
        user_path_resolve(arguments->operands[0], USER_PATH_READ, &operand, err) < 0) {
        return vv_error_code(err);
    }
    log.path = operand.path;
    const Wire__Request *const request = WIRE_REQUEST(LOG, .log = &log);
    const struct listener listener = {"reading history", WIRE__REPLY__KIND_EVENT, print_event,
                                      NULL};
    return client_stream(&operand.target, request, &listener, err);
}

const struct command log_command = {
    .name = "log",
    .operands = {"PATH"},
    .flags = {&since_flag},
    .summary = "list a file's versions, or the changes under a directory",
    .details =
        "Prints what happened at and below PATH, oldest first: the time, the event, the size\n"
        "and the path from the mount's root, with tabs between. A rename has the old path\n"
        "before the new. .snapshots/TIME shows the tree just after that line.",
    .example = "varve log ~/work/src --since 30m-ago",
    .run = run,
};
