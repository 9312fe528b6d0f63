#include <inttypes.h>
#include <stdio.h>

#include "base/env/system.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/store_open.h"
#include "table/authority.h"
#include "table/fsck.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/common/secret.h"

static const struct flag yes_flag = {"yes", 0, NULL, "agree that the system's clock is right"};

/* A store also looks ahead when it is the system's clock that is behind. */
static int ask_to_confirm(vv_error *err) {
    char now[TIME_TEXT_SIZE];
    time_format(env_system_wall_ns(NULL), now);
    return vv_fail(err, -EPERM,
                   "the system's clock says %s; if that is right, add --yes to give the store's "
                   "history new times for good",
                   now);
}

/* In a cluster, processes that have the store open still have the old clock. They are shut out
 * first, and again for those that opened it meanwhile. */
static int rewind_files(const struct store_files *files, vv_slice secret,
                        struct rewind_outcome *out, vv_error *err) {
    if (files->exclusive && exclusive_note_rewind(files->exclusive, err) < 0)
        return vv_error_code(err);
    if (rewind_clock(files->env, secret, out, err) < 0) return vv_error_code(err);
    return files->exclusive ? exclusive_note_rewind(files->exclusive, err) : 0;
}

static int rewind_target(const struct target *target, struct rewind_outcome *out, vv_error *err) {
    struct exclusive_options options = {
        .use = EXCLUSIVE_TO_CHANGE,
        .purpose = "rewinding the store's clock",
        .wait_ms = target->is_cluster ? STORE_TAKEOVER_MS : STORE_WAIT_MS,
    };
    if (secret_for_store(target->store, &options.secret, err) < 0) return vv_error_code(err);
    struct store_files files = {0};
    struct progress progress;
    progress_start(&progress, "rewinding");
    int rc = store_files_open(target->store, &options, &files, err);
    if (rc == 0) rc = rewind_files(&files, options.secret, out, err);
    store_files_close(&files);
    progress_end(&progress);
    return rc < 0 ? vv_wrap(err, "cannot rewind %s", target->store) : 0;
}

static int find_lead(const char *store, int64_t *lead_ns, vv_error *err) {
    const Wire__Request *const request = WIRE_REQUEST(STATUS, .status = wire_empty());
    struct answer answer = {0};
    const int rc = client_ask_one(store, request, WIRE__REPLY__KIND_STATUS, &answer, err);
    if (rc == 0) *lead_ns = answer.replies.at[0]->status->clock_lead_ns;
    answer_free(&answer);
    return rc;
}

static int run_rewind(const struct arguments *arguments, vv_error *err) {
    struct target target;
    if (authority_check(authority_of_self(), "rewind the clock", err) < 0 ||
        target_find_around(arguments->operands[0], &target, err) < 0)
        return vv_error_code(err);
    if (target.is_mount)
        return vv_fail(err, -EBUSY, "unmount %s, and name its store: %s", target.path,
                       target.store);
    if (!target.is_cluster && !store_is_at(target.store))
        return vv_fail(err, -ENOENT, "%s is not a store", target.store);
    /* Look first, so that a cluster is not stopped for nothing. A store that does not answer may be
     * in the middle of a rewind, so it counts as ahead. */
    int64_t lead_ns = VARVE_FOREVER;
    vv_error ignored;
    (void)find_lead(target.store, &lead_ns, &ignored);
    struct rewind_outcome outcome = {0};
    if (lead_ns > REWIND_TOLERANCE_NS) {
        if (!arguments_find(arguments, &yes_flag)) return ask_to_confirm(err);
        if (rewind_target(&target, &outcome, err) < 0) return vv_error_code(err);
    }
    if (outcome.removed_ns == 0) {
        puts("the store's clock is not ahead");
        return 0;
    }
    char from[TIME_TEXT_SIZE];
    time_format(outcome.from, from);
    printf("rewound by %" PRId64 " s; times before %s are as they were\n",
           outcome.removed_ns / VV_NS_PER_S, from);
    if (outcome.left_expired > 0) {
        time_format(outcome.from - 1, from);
        output_notice("cells that the jump expired, and that stay so as they may have been deleted "
                      "since: %" PRIu64 "; 'varve table export --at %s' has them",
                      outcome.left_expired, from);
    }
    output_notice("update each replica with 'varve copy --overwrite'");
    return 0;
}

const struct command clock_rewind_command = {
    .name = "clock",
    .action = "rewind",
    .operands = {"STORE"},
    .flags = {&yes_flag},
    .summary = "bring a store whose clock is ahead back to the true time",
    .details =
        "A store's clock never goes back, so a wrong system clock can leave it ahead, as 'varve\n"
        "status' then says. This takes the jump out of its history: later commits and snapshots\n"
        "get their true times. Cells that the jump expired come back, unless they may have been\n"
        "deleted since. The store must be unmounted. A cluster's daemons step aside by themselves.",
    .example = "varve clock rewind ~/work.varve --yes",
    .run = run_rewind,
};
