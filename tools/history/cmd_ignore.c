/* `varve ignore` names the directories that keep no history. */
#include "tools/common/any_target.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"

static int ask(const struct arguments *arguments, bool removes, struct answer *answer,
               vv_error *err) {
    Wire__Ignore ignore = WIRE__IGNORE__INIT;
    VEC(char *) globs = {0};
    struct user_path target;
    int rc = any_target_resolve(arguments->operands[0], &target, err);
    for (size_t i = 0; rc == 0 && i < arguments->repeated.len; i++)
        if (!VEC_PUSH(&globs, wire_string(arguments->repeated.at[i]))) rc = vv_fail_memory(err);
    ignore.globs = globs.at;
    ignore.n_globs = globs.len;
    ignore.removes = removes;
    if (rc == 0)
        rc = client_ask_target_one(&target.target, WIRE_REQUEST(IGNORE, .ignore = &ignore),
                                   WIRE__REPLY__KIND_DIRECTORY_RULES, answer, err);
    if (rc == 0 && *target.path && globs.len > 0)
        output_notice("rules hold for all of %s", any_target_whole(&target.target));
    VEC_FREE(&globs);
    return rc;
}

static int change(const struct arguments *arguments, bool removes, vv_error *err) {
    struct answer answer = {0};
    const int rc = ask(arguments, removes, &answer, err);
    answer_free(&answer);
    return rc;
}

static int run_add(const struct arguments *arguments, vv_error *err) {
    return change(arguments, false, err);
}

static int run_remove(const struct arguments *arguments, vv_error *err) {
    return change(arguments, true, err);
}

static int print_rule(const char *glob, bool wants_json, vv_error *err) {
    if (!wants_json) return output_line("", glob, err);
    const struct output_field field = {"glob", output_json_path(glob)};
    return output_json_line(output_json_object(&field, 1), err);
}

static int run_list(const struct arguments *arguments, vv_error *err) {
    struct answer answer = {0};
    int rc = ask(arguments, false, &answer, err);
    const Wire__DirectoryRules *const rules =
        rc == 0 ? answer.replies.at[0]->directory_rules : NULL;
    for (size_t i = 0; rc == 0 && i < rules->n_ignored; i++)
        rc = print_rule(rules->ignored[i], arguments_find(arguments, &json_flag), err);
    answer_free(&answer);
    return rc;
}

const struct command ignore_add_command = {
    .name = "ignore",
    .action = "add",
    .operands = {"TARGET", "GLOB..."},
    .summary = "keep no history in directories of some names",
    .details =
        "From now on, every directory whose name matches a GLOB keeps no history, at any\n"
        "depth, whether it exists already or is made later. It is empty in views and snapshots,\n"
        "and restore and undo leave what it holds alone. Its earlier history stays.",
    .example = "varve ignore add ~/work node_modules target .venv",
    .run = run_add,
};

const struct command ignore_remove_command = {
    .name = "ignore",
    .action = "remove",
    .operands = {"TARGET", "GLOB..."},
    .summary = "keep history in such directories again",
    .details =
        "Ends rules that 'varve ignore add' has made. The directories stay empty at the times\n"
        "in between.",
    .example = "varve ignore remove ~/work target",
    .run = run_remove,
};

const struct command ignore_list_command = {
    .name = "ignore",
    .action = "list",
    .operands = {"TARGET"},
    .flags = {&json_flag},
    .summary = "list the names of directories that keep no history",
    .details = "Prints the globs that are in force, one a line, oldest first.",
    .example = "varve ignore list ~/work",
    .run = run_list,
};
