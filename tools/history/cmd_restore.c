#include <inttypes.h>
#include <stdio.h>

#include "base/vec.h"
#include "fs/history/paths.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"
#include "rpc/framing.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"
#include "tools/history/cmd_diff.h"
#include "tools/history/exclude_flag.h"
#include "tools/history/plan_client.h"

/* ---- Arguments ---- */

static const struct flag at_flag = {"at", 0, "TIME", "the time or snapshot to go back to"};
static const struct flag to_flag = {"to", 0, "DEST", "make DEST as PATH was, and leave PATH alone"};
static const struct flag touch_flag = {"touch", 0, NULL, "give restored files the present time"};
static const struct flag nearest_flag = {"nearest", 0, NULL,
                                         "if TIME has been thinned, take the last kept before it"};

struct restoring {
    Wire__Restore request;
    struct user_path source;
    struct user_path destination;
    struct exclude_list excludes;
    struct plan_client client;
};

/* ---- The answer ---- */

static bool is_unmatched(const Wire__Restored *restored, size_t glob) {
    for (size_t i = 0; i < restored->n_unmatched_excludes; i++)
        if (restored->unmatched_excludes[i] == glob) return true;
    return false;
}

static int print_undo(const struct restoring *r, const Wire__Restored *restored, vv_error *err) {
    const struct user_path *const changed = &r->destination;
    const size_t len = strlen(changed->path);
    const size_t made_below = len - VV_MIN(len, restored->undo_path_len);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(strlen(changed->absolute) - made_below),
             changed->absolute);
    char time[TIME_TEXT_SIZE];
    time_format(restored->undo_time, time);

    fputs("varve restore", stdout);
    if (output_shell_word(path, err) < 0) return vv_error_code(err);
    printf(" --at %s", time);
    /* If the restore made the parents too, nothing was there for --exclude to protect. */
    for (size_t i = 0; made_below == 0 && i < r->request.n_excludes; i++) {
        if (is_unmatched(restored, i)) continue;
        fputs(" --exclude", stdout);
        if (output_shell_word(r->request.excludes[i], err) < 0) return vv_error_code(err);
    }
    putchar('\n');
    return 0;
}

static int print_outcome(void *context, const Wire__Reply *reply, vv_error *err) {
    const Wire__Restored *const restored = reply->restored;
    const struct restoring *const r = context;
    plan_client_conclude(&r->client);
    output_notice("%" PRIu64 " created, %" PRIu64 " replaced, %" PRIu64 " removed, %" PRIu64
                  " given their attributes back; to undo this, run:",
                  restored->created, restored->replaced, restored->removed, restored->attributes);
    return print_undo(r, restored, err);
}

static int visit_other_reply(void *context, const Wire__Reply *reply, int fd, vv_error *err) {
    return plan_client_visit(&((struct restoring *)context)->client, reply, fd, err);
}

/* ---- The request ---- */

static int resolve_paths(const char *path, const char *to, struct restoring *r, vv_error *err) {
    const enum user_path_use use = r->request.dry_run ? USER_PATH_READ_EXACT : USER_PATH_CHANGE;
    if (user_path_resolve(to ? to : path, use, &r->destination, err) < 0 ||
        user_path_resolve(path, USER_PATH_READ_EXACT, &r->source, err) < 0) {
        return vv_error_code(err);
    }
    if (strcmp(r->source.target.store, r->destination.target.store) != 0) {
        return vv_fail(err, -EXDEV, "%s is in another store; copy there from .snapshots instead",
                       to);
    }
    r->request.path = r->source.path;
    r->request.to = to ? r->destination.path : NULL;
    return 0;
}

static int read_excludes(const struct arguments *arguments, struct restoring *r, vv_error *err) {
    const struct user_path *const also = r->request.to ? &r->destination : NULL;
    if (exclude_list_read(arguments, &r->source, also, &r->excludes, err) < 0)
        return vv_error_code(err);
    r->request.n_excludes = r->request.n_exclude_texts = r->excludes.globs.len;
    r->request.excludes = r->excludes.globs.at;
    r->request.exclude_texts = r->excludes.texts.at;
    return 0;
}

static int ask(struct restoring *r, vv_error *err) {
    r->request.n_mount_points = r->client.mount_points.len;
    r->request.mount_points = r->client.mount_points.at;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_RESTORE;
    request.restore = &r->request;
    request.has_takes_steps = request.takes_steps = r->client.has_mount;
    struct listener listener = {"restoring", WIRE__REPLY__KIND_RESTORED, print_outcome, NULL};
    if (r->request.dry_run) listener = diff_printer;
    listener.context = r;
    return client_exchange(&r->destination.target, &request, &listener, visit_other_reply, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct restoring r = {.request = WIRE__RESTORE__INIT};
    r.request.dry_run = arguments_find(arguments, &plan_dry_run_flag) != NULL;
    r.request.touch = arguments_find(arguments, &touch_flag) != NULL;
    r.request.nearest = arguments_find(arguments, &nearest_flag) != NULL;
    r.request.has_force = r.request.force = arguments_find(arguments, &plan_force_flag) != NULL;
    Wire__When at;
    int rc = user_time_parse(arguments_value(arguments, &at_flag), &at, &r.request.at, err);
    if (rc >= 0)
        rc = resolve_paths(arguments->operands[0], arguments_value(arguments, &to_flag), &r, err);
    if (rc >= 0) rc = read_excludes(arguments, &r, err);
    if (rc >= 0) rc = plan_client_open(&r.client, &r.destination.target, err);
    if (rc >= 0) rc = ask(&r, err);
    exclude_list_free(&r.excludes);
    plan_client_close(&r.client);
    return rc;
}

const struct command restore_command = {
    .name = "restore",
    .operands = {"PATH"},
    .flags = {&at_flag, &to_flag, &plan_dry_run_flag, &exclude_flag, &touch_flag, &nearest_flag,
              &plan_force_flag},
    .required_flag = &at_flag,
    .summary = "make a file or a tree as it was",
    .details =
        "Makes PATH exactly as it was at TIME, removing newer files, and prints the command\n"
        "that undoes this, which works for at least a day. Refuses to replace or remove a\n"
        "mount point, or a file that is open for writing. A GLOB without a slash matches\n"
        "names at any depth. Any other is a path: from PATH on, from here, or absolute.\n"
        "Use --touch for sources that make has built from.",
    .example = "varve restore ~/work/src --at 10m-ago --exclude '*.o'",
    .run = run,
};
