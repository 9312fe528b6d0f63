#include <inttypes.h>
#include <stdio.h>

#include "base/vec.h"
#include "fs/history/paths.h"
#include "fs/undo/restore.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"
#include "rpc/framing.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"
#include "tools/history/cmd_diff.h"
#include "tools/history/exclude_flag.h"
#include "tools/history/plan_client.h"
#include "tools/history/restore_outside.h"

/* ---- Arguments ---- */

static const struct flag at_flag = {"at", 0, "TIME", "the time or snapshot to go back to"};
static const struct flag to_flag = {"to", 0, "DEST", "make DEST as PATH was, and leave PATH alone"};
static const struct flag touch_flag = {"touch", 0, NULL, "give restored files the present time"};
static const struct flag nearest_flag = {"nearest", 0, NULL,
                                         "if TIME has been thinned, take the last kept before it"};

static const struct flag partial_flag = {
    "partial", 0, NULL, "outside the store, skip what is damaged or cannot be made"};

struct named_path {
    char *path;
    char *absolute;
};

struct restoring {
    Wire__Restore request;
    struct user_path source; /* Of several paths, the directory that holds them all. */
    struct user_path destination;
    bool is_outside;              /* The destination is not in the source's tree. */
    VEC(struct named_path) paths; /* The destinations, in order, and none within another. */
    VEC(char *) more_paths;       /* Borrowed from those. */
    struct exclude_list excludes;
    struct plan_client client;
};

/* With a slash before any other byte, so that what is within a path follows it at once. */
static int compare_paths(const void *left, const void *right) {
    const unsigned char *a = (const unsigned char *)((const struct named_path *)left)->path;
    const unsigned char *b = (const unsigned char *)((const struct named_path *)right)->path;
    while (*a && *a == *b) a++, b++;
    if (*a && *b && (*a == '/' || *b == '/')) return *a == '/' ? -1 : 1;
    return VV_ORDER(*a, *b);
}

static void free_path(struct named_path *named) {
    free(named->path);
    free(named->absolute);
}

static void drop_overlaps(struct restoring *r) {
    VEC_SORT(&r->paths, compare_paths);
    size_t len = 0;
    for (size_t i = 0; i < r->paths.len; i++) {
        if (len > 0 && fs_path_is_within(r->paths.at[i].path, r->paths.at[len - 1].path))
            free_path(&r->paths.at[i]);
        else
            r->paths.at[len++] = r->paths.at[i];
    }
    r->paths.len = len;
}

/* ---- The answer ---- */

static bool is_unmatched(const Wire__Restored *restored, size_t glob) {
    for (size_t i = 0; i < restored->n_unmatched_excludes; i++)
        if (restored->unmatched_excludes[i] == glob) return true;
    return false;
}

/* Cuts each path back to the first parent that the restore has made. Returns whether it made the
 * directory that holds them all. */
static bool take_in_made_parents(struct restoring *r, const Wire__Restored *restored) {
    bool is_any_cut = false;
    for (size_t i = 0; i < VV_MIN(r->paths.len, restored->n_more_undo_path_lens + 1); i++) {
        const struct named_path *const named = &r->paths.at[i];
        const size_t len = strlen(named->path);
        const size_t kept =
            VV_MIN(len, i == 0 ? restored->undo_path_len : restored->more_undo_path_lens[i - 1]);
        named->path[kept] = '\0';
        named->absolute[strlen(named->absolute) - (len - kept)] = '\0';
        is_any_cut |= kept < len;
    }
    drop_overlaps(r);
    return is_any_cut && r->paths.len == 1;
}

/* Outside a run in a branch, the path that was typed in it would lead to the main tree. */
static int print_path(const struct restoring *r, const struct named_path *named, vv_error *err) {
    const struct target *const target = &r->destination.target;
    return *target->branch ? plan_client_print_path(&r->client, target, named->path, err)
                           : output_shell_word(named->absolute, err);
}

static int print_undo(struct restoring *r, const Wire__Restored *restored, vv_error *err) {
    const bool is_all_new = take_in_made_parents(r, restored);
    char time[TIME_TEXT_SIZE];
    time_format(restored->undo_time, time);

    fputs("varve restore", stdout);
    for (size_t i = 0; i < r->paths.len; i++)
        if (print_path(r, &r->paths.at[i], err) < 0) return vv_error_code(err);
    printf(" --at %s", time);
    /* If the restore made the parents too, nothing was there for --exclude to protect. */
    for (size_t i = 0; !is_all_new && i < r->request.n_excludes; i++) {
        if (is_unmatched(restored, i)) continue;
        fputs(" --exclude", stdout);
        if (output_shell_word(r->request.excludes[i], err) < 0) return vv_error_code(err);
    }
    putchar('\n');
    return 0;
}

static int print_outcome(void *context, const Wire__Reply *reply, vv_error *err) {
    const Wire__Restored *const restored = reply->restored;
    struct restoring *const r = context;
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

static int add_path(struct restoring *r, const char *text, vv_error *err) {
    const enum user_path_use use = r->request.dry_run ? USER_PATH_READ_EXACT : USER_PATH_CHANGE;
    struct user_path found;
    if (user_path_resolve(text, use, &found, err) < 0) return vv_error_code(err);
    if (r->paths.len == 0) r->destination = found;
    if (!target_is_same_tree(&found.target, &r->destination.target))
        return vv_fail(err, -EXDEV, "%s is in another store or branch; restore in one at a time",
                       text);
    struct named_path named = {strdup(found.path), strdup(found.absolute)};
    if (named.path && named.absolute && VEC_PUSH(&r->paths, named)) return 0;
    free_path(&named);
    return vv_fail_memory(err);
}

static int resolve_copy(const char *path, const char *to, struct restoring *r, vv_error *err) {
    if (user_path_resolve(path, USER_PATH_READ_EXACT, &r->source, err) < 0)
        return vv_error_code(err);
    const struct target *const target = &r->destination.target;
    const int is_in_store = user_path_locate(to, &r->destination, err);
    if (is_in_store < 0) return is_in_store;
    r->is_outside = !is_in_store || !target_is_same_tree(&r->source.target, target);
    if (r->is_outside && is_in_store && !target->is_mount)
        return vv_fail(err, -EXDEV,
                       "%s is in another store or branch; mount that, and name a path there", to);
    if (r->is_outside) return 0;
    if (add_path(r, to, err) < 0) return vv_error_code(err);
    r->request.path = r->source.path;
    r->request.to = r->destination.path;
    return 0;
}

static int resolve_paths(const struct arguments *arguments, struct restoring *r, vv_error *err) {
    const char *const to = arguments_value(arguments, &to_flag);
    if (to && arguments->repeated.len > 1) return vv_fail(err, -EINVAL, "--to takes only one PATH");
    if (to) return resolve_copy(arguments->repeated.at[0], to, r, err);
    for (size_t i = 0; i < arguments->repeated.len; i++)
        if (add_path(r, arguments->repeated.at[i], err) < 0) return vv_error_code(err);
    drop_overlaps(r);
    r->source = r->destination;
    char *const top = r->source.path;
    for (size_t i = 0; i < r->paths.len; i++) {
        top[fs_path_common_len(top, strlen(top), r->paths.at[i].path)] = '\0';
        if (i == 0)
            r->request.path = r->paths.at[i].path;
        else if (!VEC_PUSH(&r->more_paths, r->paths.at[i].path))
            return vv_fail_memory(err);
    }
    r->request.n_more_paths = r->more_paths.len;
    r->request.more_paths = r->more_paths.at;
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

static int write_outside(const struct restoring *r, bool is_partial, vv_error *err) {
    const struct outside_restore request = {.source = &r->source,
                                            .destination = r->destination.absolute,
                                            .at = r->request.at,
                                            .excludes = &r->excludes,
                                            .is_dry_run = r->request.dry_run,
                                            .is_partial = is_partial,
                                            .takes_nearest = r->request.nearest,
                                            .touches = r->request.touch};
    return restore_outside(&request, err);
}

static int ask(struct restoring *r, vv_error *err) {
    if (plan_client_open(&r->client, &r->destination.target, err) < 0) return vv_error_code(err);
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
    int rc = user_time_parse(arguments_value(arguments, &at_flag), USER_TIME_TO_CHANGE, &at,
                             &r.request.at, err);
    if (rc >= 0) rc = resolve_paths(arguments, &r, err);
    if (rc >= 0) rc = read_excludes(arguments, &r, err);
    const bool is_partial = arguments_find(arguments, &partial_flag) != NULL;
    if (rc >= 0 && is_partial && !r.is_outside)
        rc = vv_fail(err, -EINVAL,
                     "--partial is only for a --to that is outside the store or the branch");
    if (rc >= 0) rc = r.is_outside ? write_outside(&r, is_partial, err) : ask(&r, err);
    for (size_t i = 0; i < r.paths.len; i++) free_path(&r.paths.at[i]);
    VEC_FREE(&r.paths);
    VEC_FREE(&r.more_paths);
    exclude_list_free(&r.excludes);
    plan_client_close(&r.client);
    return rc;
}

const struct command restore_command = {
    .name = "restore",
    .operands = {"PATH..."},
    .flags = {&at_flag, &to_flag, &plan_dry_run_flag, &exclude_flag, &touch_flag, &nearest_flag,
              &plan_force_flag, &partial_flag},
    .required_flag = &at_flag,
    .summary = "make files or trees as they were",
    .details = "Makes each PATH exactly as it was at TIME, removing newer files, and prints the\n"
               "command that undoes this, which works for at least a day. Refuses to replace or\n"
               "remove a mount point, or a file that is open for writing. A GLOB without a slash\n"
               "matches names at any depth. Any other is a path: from PATH on, from here, or\n"
               "absolute. Use --touch for sources that make has built from.\n\n"
               "DEST may be outside the store, which need be neither mounted nor writable. It\n"
               "must then be a new name or an empty directory, and appears once it is whole.\n"
               "The same holds for a DEST in another branch than PATH.",
    .example = "varve restore ~/work/src --at 10m-ago --exclude '*.o'",
    .denial = RESTORE_DENIED,
    .run = run,
};
