
#include "base/size.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"

static const struct flag at_flag = {"at", 0, "TIME", "a past time, or another snapshot's name"};

static int run_create(const struct arguments *arguments, vv_error *err) {
    Wire__CreateSnapshot create = WIRE__CREATE_SNAPSHOT__INIT;
    create.name = wire_string(arguments->operands[1]);
    Wire__When at;
    if (user_time_parse(arguments_value(arguments, &at_flag), USER_TIME_TO_CHANGE, &at,
                        &create.when, err) < 0) {
        return vv_error_code(err);
    }
    const Wire__Request *const request = WIRE_REQUEST(CREATE_SNAPSHOT, .create_snapshot = &create);
    struct answer answer = {0};
    const int rc =
        client_ask_one(arguments->operands[0], request, WIRE__REPLY__KIND_SNAPSHOT, &answer, err);
    if (rc == 0) {
        char time[TIME_TEXT_SIZE];
        time_format(answer.replies.at[0]->snapshot->time, time);
        output_notice("snapshot '%s' is of %s", create.name, time);
    }
    answer_free(&answer);
    return rc;
}

static int run_delete(const struct arguments *arguments, vv_error *err) {
    Wire__DeleteSnapshot delete = WIRE__DELETE_SNAPSHOT__INIT;
    delete.name = wire_string(arguments->operands[1]);
    const Wire__Request *const request = WIRE_REQUEST(DELETE_SNAPSHOT, .delete_snapshot = &delete);
    struct answer answer = {0};
    const int rc = client_ask(arguments->operands[0], request, WIRE__REPLY__KIND_END, &answer, err);
    answer_free(&answer);
    return rc;
}

static int compare_by_time(const void *left, const void *right) {
    const Wire__Snapshot *const a = (*(Wire__Reply *const *)left)->snapshot;
    const Wire__Snapshot *const b = (*(Wire__Reply *const *)right)->snapshot;
    return a->time != b->time ? VV_ORDER(a->time, b->time) : strcmp(a->name, b->name);
}

static int print_snapshot(const Wire__Snapshot *snapshot, vv_error *err) {
    char time[TIME_TEXT_SIZE];
    time_format(snapshot->time, time);
    printf("%s\t%s", time, size_format(snapshot->own_bytes).text);
    return output_line("\t", snapshot->name, err);
}

static int print_snapshot_json(const Wire__Snapshot *snapshot, vv_error *err) {
    const struct output_field fields[] = {
        {"name", output_json_path(snapshot->name)},
        {"time", output_json_time(snapshot->time)},
        {"own_bytes", output_json_number(snapshot->own_bytes)},
    };
    return output_json_line(output_json_object(fields, VV_COUNT(fields)), err);
}

static int run_list(const struct arguments *arguments, vv_error *err) {
    const Wire__Request *const request =
        WIRE_REQUEST(LIST_SNAPSHOTS, .list_snapshots = wire_empty());
    struct answer answer = {0};
    int rc = client_ask(arguments->operands[0], request, WIRE__REPLY__KIND_SNAPSHOT, &answer, err);
    VEC_SORT(&answer.replies, compare_by_time);
    const bool wants_json = arguments_find(arguments, &json_flag);
    for (size_t i = 0; rc == 0 && i < answer.replies.len; i++)
        rc = (wants_json ? print_snapshot_json : print_snapshot)(answer.replies.at[i]->snapshot,
                                                                 err);
    answer_free(&answer);
    return rc;
}

const struct command snapshot_create_command = {
    .name = "snapshot",
    .action = "create",
    .operands = {"TARGET", "NAME"},
    .flags = {&at_flag},
    .summary = "make a snapshot: a moment with a name",
    .details =
        "Names the present, with every write that has returned, or else a past time. The\n"
        "tree of that moment appears as .snapshots/NAME. NAME wins over a time such as\n"
        "'today', but cannot be an ISO date, now, yesterday, @SECONDS or the like of 1h-ago.",
    .example = "varve snapshot create ~/work before-upgrade --at 10m-ago",
    .run = run_create,
};

const struct command snapshot_delete_command = {
    .name = "snapshot",
    .action = "delete",
    .operands = {"TARGET", "NAME"},
    .summary = "delete a snapshot",
    .details =
        "Deletes the snapshot NAME. Its moment is then kept only as long as the policy says.",
    .example = "varve snapshot delete ~/work before-upgrade",
    .run = run_delete,
};

const struct command snapshot_list_command = {
    .name = "snapshot",
    .action = "list",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "list the snapshots",
    .details =
        "Prints each snapshot's time, about how much space only it holds, and its name, with\n"
        "tabs between, oldest first.",
    .example = "varve snapshot list ~/work",
    .run = run_list,
};
