#include <stdio.h>

#include "base/size.h"
#include "tools/commands.h"
#include "tools/common/control_client.h"

static const struct flag dry_run_flag = {"dry-run", 0, NULL, "only say how much would be freed"};

static int run(const struct arguments *arguments, vv_error *err) {
    Wire__Collect collect = WIRE__COLLECT__INIT;
    collect.dry_run = arguments_find(arguments, &dry_run_flag) != NULL;
    collect.policy = wire_string(arguments->operands[1]);
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_COLLECT;
    request.collect = &collect;
    struct answer answer = {0};
    const int rc =
        client_ask_one(arguments->operands[0], &request, WIRE__REPLY__KIND_FREED, &answer, err);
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
    .run = run,
};
