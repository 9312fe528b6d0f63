#include "tools/history/obstacle_report.h"

#include <unistd.h>

#include "fs/history/message_paths.h"
#include "fs/views/node.h"
#include "tools/common/output.h"
#include "tools/common/processes.h"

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
        output_notice("%s has '%s' open for writing", who, message_path(path).text);
    else if (files > 1)
        output_notice("%s has '%s' and %u more open for writing", who, message_path(path).text,
                      files - 1);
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

int obstacle_report_add(struct obstacle_report *r, const Wire__Obstacle *obstacle, vv_error *err) {
    if (!obstacle->is_mount_point) {
        const struct open_file file = {node_id(r->view, obstacle->inode), strdup(obstacle->path),
                                       0};
        if (!file.path || !VEC_PUSH(&r->files, file)) {
            free(file.path);
            return vv_fail_memory(err);
        }
    } else if (++r->mount_points <= MAX_LINES) {
        output_notice("'%s' is a mount point", message_path(obstacle->path).text);
    }
    if (obstacle->is_last && r->files.len > 0) print_writers(r);
    return 0;
}

void obstacle_report_free(struct obstacle_report *r) {
    for (size_t i = 0; i < r->files.len; i++) free(r->files.at[i].path);
    VEC_FREE(&r->files);
}
