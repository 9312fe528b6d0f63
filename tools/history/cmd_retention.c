/* `varve retain` sets the retention policy, and `varve gc` applies it at once. */
#include <stdio.h>

#include "base/size.h"
#include "rpc/messages.h"
#include "table/policy_text.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/lock_text.h"
#include "tools/common/output.h"

static const struct flag table_flag = {"table", 0, "TABLE", "that table's policy, not the store's"};
static const struct flag yes_flag = {"yes", 0, NULL, "agree to a policy that keeps less"};

static void explain_locks(const Wire__Policy *policy) {
    const struct varve_lock lock = wire_to_lock(policy->lock);
    const struct lock_text weakening = lock_describe_weakening(&lock);
    if (*weakening.text) output_notice("the lock %s", weakening.text);
    if (policy->store_lock_ns > lock.age_ns)
        output_notice("the store's lock:%s covers this table too",
                      duration_format(policy->store_lock_ns).text);
}

static int run_retain(const struct arguments *arguments, vv_error *err) {
    Wire__Retain retain = WIRE__RETAIN__INIT;
    retain.table = wire_string(arguments_value(arguments, &table_flag));
    retain.policy = wire_string(arguments->operands[1]);
    retain.may_shorten = arguments_find(arguments, &yes_flag) != NULL;
    const Wire__Request *const request = WIRE_REQUEST(RETAIN, .retain = &retain);
    struct answer answer = {0};
    int rc =
        client_ask_one(arguments->operands[0], request, WIRE__REPLY__KIND_POLICY, &answer, err);
    if (rc == 0) {
        const Wire__Policy *const policy = answer.replies.at[0]->policy;
        if (policy->is_inherited) output_notice("table '%s' follows the store", retain.table);
        explain_locks(policy);
        rc = output_line("", policy->text, err);
    }
    answer_free(&answer);
    return rc;
}

const struct command retain_command = {
    .name = "retain",
    .operands = {"TARGET", "[POLICY]"},
    .flags = {&table_flag, &yes_flag},
    .summary = "show or set how long history is kept",
    .details =
        "Sets the policy if one is given, and prints it. all:48h+hourly:14d+daily:90d keeps\n"
        "every instant for 48 hours, then one an hour, then one a day. all:forever and all:0\n"
        "are valid. With +max:200G, old history goes early to keep the store that small,\n"
        "but never the last 24 hours. Named snapshots are always kept. A policy that keeps\n"
        "less needs --yes.\n\n"
        "With +lock:7d, nobody can remove anything of the last 7 days through varve, not even\n"
        "root or on a full disk, and a shorter lock, or none, takes effect only after 7 days.",
    .example = "varve retain ~/work all:7d+daily:365d",
    .run = run_retain,
};

static const struct flag dry_run_flag = {"dry-run", 0, NULL, "only say how much would be freed"};

static int run_gc(const struct arguments *arguments, vv_error *err) {
    Wire__Collect collect = WIRE__COLLECT__INIT;
    collect.dry_run = arguments_find(arguments, &dry_run_flag) != NULL;
    collect.policy = wire_string(arguments->operands[1]);
    const Wire__Request *const request = WIRE_REQUEST(COLLECT, .collect = &collect);
    struct answer answer = {0};
    const int rc =
        client_ask_one(arguments->operands[0], request, WIRE__REPLY__KIND_FREED, &answer, err);
    if (rc == 0) {
        printf("%s %s\n", collect.dry_run ? "would free about" : "freed",
               size_format(answer.replies.at[0]->freed->bytes).text);
    }
    answer_free(&answer);
    return rc;
}

const struct command gc_command = {
    .name = "gc",
    .operands = {"TARGET", "[POLICY]"},
    .flags = {&dry_run_flag},
    .summary = "apply the retention policy now, and free the space",
    .details =
        "Removes the history that the policy no longer keeps, and returns once the space is\n"
        "free. A mount also does this by itself, in its own time. With --dry-run nothing\n"
        "changes, and a POLICY may be tried in place of the store's.",
    .example = "varve gc ~/work --dry-run all:24h+daily:30d",
    .run = run_gc,
};
