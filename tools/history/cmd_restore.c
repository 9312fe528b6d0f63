#include <inttypes.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

#include "base/vec.h"
#include "fs/history/paths.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/user_time.h"
#include "rpc/framing.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/processes.h"
#include "tools/common/user_path.h"
#include "tools/history/cmd_diff.h"
#include "tools/history/exclude_flag.h"
#include "tools/history/step_runner.h"

/* ---- What stands in the way, and which processes are behind it ---- */

struct open_file {
    uint64_t inode;
    char *path;
    pid_t writer; /* The last that was found, or 0. */
};

struct obstacle_report { /* Start it zeroed but for the device. */
    dev_t device;        /* Of the mount. */
    VEC(struct open_file) files;
    unsigned mount_points;
};

enum {
    MAX_LINES = 20 /* About mount points, and about processes. */
};

/* One line is printed for each process. */
struct tally {
    struct obstacle_report *report;
    unsigned processes;
    pid_t pid;
    const char *first_path;
    unsigned files;
};

static int compare_inodes(const void *a, const void *b) {
    const uint64_t one = ((const struct open_file *)a)->inode;
    const uint64_t other = ((const struct open_file *)b)->inode;
    return (one > other) - (one < other);
}

static void print_writer(const char *who, const char *path, unsigned files) {
    if (files == 1)
        output_notice("%s has '%s' open for writing", who, path);
    else if (files > 1)
        output_notice("%s has '%s' and %u more open for writing", who, path, files - 1);
}

static void end_process(struct tally *t) {
    if (t->files > 0 && ++t->processes <= MAX_LINES)
        print_writer(process_name(t->pid).text, t->first_path, t->files);
    t->files = 0;
}

/* This process has only inherited its descriptors, from one that is named too. */
static void count_writer(void *context, pid_t pid, uint64_t inode) {
    struct tally *const t = context;
    struct open_file *const file = bsearch(&(struct open_file){.inode = inode}, t->report->files.at,
                                           t->report->files.len, sizeof *file, compare_inodes);
    if (!file || file->writer == pid || (pid == getpid() && file->writer)) return;
    if (pid != t->pid) end_process(t);
    if (t->files++ == 0) t->first_path = file->path;
    t->pid = file->writer = pid;
}

/* A file with several names comes once for each. */
static void drop_repeats(struct obstacle_report *r) {
    VEC_SORT(&r->files, compare_inodes);
    size_t len = 0;
    for (size_t i = 0; i < r->files.len; i++) {
        if (len > 0 && r->files.at[len - 1].inode == r->files.at[i].inode)
            free(r->files.at[i].path);
        else
            r->files.at[len++] = r->files.at[i];
    }
    r->files.len = len;
}

static void print_writers(struct obstacle_report *r) {
    drop_repeats(r);
    struct tally t = {.report = r};
    processes_visit_writers(r->device, count_writer, &t);
    end_process(&t);
    if (t.processes > MAX_LINES) output_notice("and %u more processes", t.processes - MAX_LINES);
    for (size_t i = 0; i < r->files.len; i++)
        if (!r->files.at[i].writer && t.files++ == 0) t.first_path = r->files.at[i].path;
    print_writer("a process that you cannot inspect", t.first_path, t.files);
}

/* Collects the daemon's obstacles, and prints the open files once the last has come. */
static int obstacle_report_add(struct obstacle_report *r, const Wire__Obstacle *obstacle,
                               vv_error *err) {
    if (!obstacle->is_mount_point) {
        const struct open_file file = {obstacle->inode, strdup(obstacle->path), 0};
        if (!file.path || !VEC_PUSH(&r->files, file)) {
            free(file.path);
            return vv_fail_memory(err);
        }
    } else if (++r->mount_points <= MAX_LINES) {
        output_notice("'%s' is a mount point", obstacle->path);
    }
    if (obstacle->is_last && r->files.len > 0) print_writers(r);
    return 0;
}

static void obstacle_report_free(struct obstacle_report *r) {
    for (size_t i = 0; i < r->files.len; i++) free(r->files.at[i].path);
    VEC_FREE(&r->files);
}

/* ---- Arguments ---- */

static const struct flag at_flag = {"at", 0, "TIME", "the time or snapshot to go back to"};
static const struct flag to_flag = {"to", 0, "DEST", "make DEST as PATH was, and leave PATH alone"};
static const struct flag dry_run_flag = {"dry-run", 0, NULL, "only list the changes, as diff does"};
static const struct flag touch_flag = {"touch", 0, NULL, "give restored files the present time"};
static const struct flag nearest_flag = {"nearest", 0, NULL,
                                         "if TIME has been thinned, take the last kept before it"};
static const struct flag force_flag = {"force", 0, NULL, "replace files that are open for writing"};

struct restoring {
    Wire__Restore request;
    struct user_path source;
    struct user_path destination;
    struct exclude_list excludes;
    bool has_mount;
    struct mount_entry mount;
    path_list mount_points;
    struct obstacle_report obstacles;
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
    if (r->obstacles.files.len > 0)
        output_notice("what is written to the old files from now on goes to .versions");
    output_notice("%" PRIu64 " created, %" PRIu64 " replaced, %" PRIu64 " removed, %" PRIu64
                  " given their attributes back; to undo this, run:",
                  restored->created, restored->replaced, restored->removed, restored->attributes);
    return print_undo(r, restored, err);
}

static int visit_other_reply(void *context, const Wire__Reply *reply, int fd, vv_error *err) {
    struct restoring *const r = context;
    if (reply->kind_case == WIRE__REPLY__KIND_OBSTACLE)
        return obstacle_report_add(&r->obstacles, reply->obstacle, err);
    return step_runner_run(&r->mount, reply, fd, err);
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

static int survey_mount(struct restoring *r, vv_error *err) {
    const int found = step_runner_find_mount(&r->destination.target, &r->mount, err);
    if (found <= 0) return found;
    if (processes_list_mount_points(r->mount.device, &r->mount_points, err) < 0)
        return vv_error_code(err);
    r->obstacles.device = r->mount.device;
    r->request.n_mount_points = r->mount_points.len;
    r->request.mount_points = r->mount_points.at;
    r->has_mount = true;
    return 0;
}

static int ask(struct restoring *r, vv_error *err) {
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_RESTORE;
    request.restore = &r->request;
    request.has_takes_steps = request.takes_steps = r->has_mount;
    struct listener listener = {"restoring", WIRE__REPLY__KIND_RESTORED, print_outcome, NULL};
    if (r->request.dry_run) listener = diff_printer;
    listener.context = r;
    return client_exchange(&r->destination.target, &request, &listener, visit_other_reply, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct restoring r = {.request = WIRE__RESTORE__INIT};
    r.request.dry_run = arguments_find(arguments, &dry_run_flag) != NULL;
    r.request.touch = arguments_find(arguments, &touch_flag) != NULL;
    r.request.nearest = arguments_find(arguments, &nearest_flag) != NULL;
    r.request.has_force = r.request.force = arguments_find(arguments, &force_flag) != NULL;
    Wire__When at;
    int rc = user_time_parse(arguments_value(arguments, &at_flag), &at, &r.request.at, err);
    if (rc >= 0)
        rc = resolve_paths(arguments->operands[0], arguments_value(arguments, &to_flag), &r, err);
    if (rc >= 0) rc = read_excludes(arguments, &r, err);
    if (rc >= 0) rc = survey_mount(&r, err);
    if (rc >= 0) rc = ask(&r, err);
    exclude_list_free(&r.excludes);
    path_list_free(&r.mount_points);
    obstacle_report_free(&r.obstacles);
    return rc;
}

const struct command restore_command = {
    .name = "restore",
    .operands = {"PATH"},
    .flags = {&at_flag, &to_flag, &dry_run_flag, &exclude_flag, &touch_flag, &nearest_flag,
              &force_flag},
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
