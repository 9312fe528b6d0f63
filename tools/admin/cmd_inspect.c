#include <stdio.h>

#include "base/size.h"
#include "tools/admin/result_printer.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"

static json_t *region_as_json(const Wire__Region *region) {
    const struct output_field fields[] = {
        {"table", json_string(region->table)},
        {"id", json_sprintf(OUTPUT_ID_FORMAT, region->id)},
        {"from_row", output_json_bytes(slice_of(region->from_row.data, region->from_row.len))},
        {"to_row", output_json_bytes(slice_of(region->to_row.data, region->to_row.len))},
        {"live_files", output_json_number(region->live_files)},
        {"history_files", output_json_number(region->history_files)},
        {"live_bytes", output_json_number(region->live_bytes)},
        {"history_bytes", output_json_number(region->history_bytes)},
        {"server", region->server && *region->server ? json_string(region->server) : json_null()},
    };
    return output_json_object(fields, VV_COUNT(fields) - !region->server);
}

static int print_json(const struct answer *answer, vv_error *err) {
    json_t *const regions = json_array();
    for (size_t i = 0; i < answer->replies.len; i++) {
        if (json_array_append_new(regions, region_as_json(answer->replies.at[i]->region)) < 0) {
            json_decref(regions);
            return vv_fail_memory(err);
        }
    }
    return output_json(regions, err);
}

static int print_key(ProtobufCBinaryData key, const char *if_empty, vv_error *err) {
    char *const shown = output_escape(slice_of(key.data, key.len));
    if (!shown) return vv_fail_memory(err);
    printf(key.len ? "\"%s\"" : "(%s)", key.len ? shown : if_empty);
    free(shown);
    return 0;
}

static int print_table(const struct answer *answer, vv_error *err) {
    int width = (int)strlen("TABLE");
    int server_width = 0; /* With its gap. Only a cluster has the column. */
    for (size_t i = 0; i < answer->replies.len; i++) {
        const Wire__Region *const region = answer->replies.at[i]->region;
        width = VV_MAX(width, (int)strlen(region->table));
        if (region->server)
            server_width =
                VV_MAX(server_width, (int)VV_MAX(strlen(region->server), strlen("SERVER")) + 2);
    }
    printf("%-*s  %-16s  %5s  %10s  %5s  %10s  %-*s%s\n", width, "TABLE", "REGION", "FILES", "LIVE",
           "FILES", "HISTORY", server_width, server_width ? "SERVER" : "", "ROWS");
    for (size_t i = 0; i < answer->replies.len; i++) {
        const Wire__Region *const region = answer->replies.at[i]->region;
        printf("%-*s  " OUTPUT_ID_FORMAT "  %5u  %10s  %5u  %10s  ", width, region->table,
               region->id, region->live_files, size_format(region->live_bytes).text,
               region->history_files, size_format(region->history_bytes).text);
        if (region->server) printf("%-*s", server_width, *region->server ? region->server : "-");
        if (print_key(region->from_row, "start", err) < 0) return vv_error_code(err);
        fputs(" to ", stdout);
        if (print_key(region->to_row, "end", err) < 0) return vv_error_code(err);
        putchar('\n');
    }
    return 0;
}

static int run_regions(const struct arguments *arguments, vv_error *err) {
    const Wire__Request *const request = WIRE_REQUEST(LIST_REGIONS, .list_regions = wire_empty());
    struct answer answer = {0};
    int rc = client_ask(arguments->operands[0], request, WIRE__REPLY__KIND_REGION, &answer, err);
    if (rc == 0) {
        rc = arguments_find(arguments, &json_flag) ? print_json(&answer, err)
                                                   : print_table(&answer, err);
    }
    answer_free(&answer);
    return rc;
}

static int show(const struct target *target, const Wire__Request *request,
                const struct arguments *arguments, vv_error *err) {
    return result_printer_show(target, request, arguments_find(arguments, &json_flag) != NULL, err);
}

static int show_for_operand(const Wire__Request *request, const struct arguments *arguments,
                            vv_error *err) {
    struct target target;
    if (target_find_around(arguments->operands[0], &target, err) < 0) return vv_error_code(err);
    return show(&target, request, arguments, err);
}

static int run_files(const struct arguments *arguments, vv_error *err) {
    const char *const name = arguments->operands[1] ? arguments->operands[1] : "";
    const char *const slash = strrchr(name, '/');
    const Wire__Request *const request = WIRE_REQUEST(
        INSPECT_FILES, .inspect_files = wire_string(slash && slash[1] ? slash + 1 : name));
    return show_for_operand(request, arguments, err);
}

static int run_wal(const struct arguments *arguments, vv_error *err) {
    const Wire__Request *const request = WIRE_REQUEST(INSPECT_WAL, .inspect_wal = wire_empty());
    return show_for_operand(request, arguments, err);
}

static int run_servers(const struct arguments *arguments, vv_error *err) {
    const Wire__Request *const request =
        WIRE_REQUEST(INSPECT_SERVERS, .inspect_servers = wire_empty());
    return show_for_operand(request, arguments, err);
}

static int run_path(const struct arguments *arguments, vv_error *err) {
    const char *const below = arguments->operands[1];
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", arguments->operands[0], below ? "/" : "", below ? below : "") <
        0) {
        return vv_fail_memory(err);
    }
    struct user_path operand;
    const int rc = user_path_resolve(path, USER_PATH_READ, &operand, err);
    free(path);
    if (rc < 0) return rc;
    const Wire__Request *const request = WIRE_REQUEST(INSPECT_PATH, .inspect_path = operand.path);
    return show(&operand.target, request, arguments, err);
}

const struct command inspect_regions_command = {
    .name = "inspect",
    .action = "regions",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "show how the tables are cut into regions",
    .details =
        "Lists each region with its table, the number and size of its live files and of its\n"
        "history files, in a cluster its server, and its range of rows, which includes the\n"
        "first key and excludes the second.",
    .example = "varve inspect regions ~/work",
    .run = run_regions,
};

const struct command inspect_files_command = {
    .name = "inspect",
    .action = "files",
    .operands = {"TARGET", "[FILE]"},
    .flags = {&json_flag},
    .summary = "list the sorted files and packs, or show one",
    .details = "Lists the store's sorted files and packs. With the name of one, shows its blocks\n"
               "and cells, or its records.",
    .example = "varve inspect files ~/work 5d0c1b7e9a2f4c38.cells",
    .run = run_files,
};

const struct command inspect_wal_command = {
    .name = "inspect",
    .action = "wal",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "show the write-ahead log",
    .details = "Lists the log's records, and the operations of its batches. A store that was\n"
               "closed cleanly has none.",
    .example = "varve inspect wal ~/work",
    .run = run_wal,
};

const struct command inspect_path_command = {
    .name = "inspect",
    .action = "path",
    .operands = {"TARGET", "[PATH]"},
    .flags = {&json_flag},
    .summary = "show the rows, regions and blobs behind a path",
    .details = "Shows the cells and blobs of TARGET/PATH, which may also be written as one. For a\n"
               "path that has been deleted, they are those of its last moment.",
    .example = "varve inspect path ~/work src/main.c",
    .run = run_path,
};

const struct command inspect_servers_command = {
    .name = "inspect",
    .action = "servers",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "list a cluster's processes",
    .details =
        "Lists the region servers, the active master and the mount that writes. One that is\n"
        "'fenced' has died, and the master is recovering its log.",
    .example = "varve inspect servers zk://zk1:2181/work",
    .run = run_servers,
};
