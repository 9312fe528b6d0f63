#include "tools/common/processes.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/env/mount_table.h"

/* ---- Mount points ---- */

int path_list_add(path_list *paths, const char *path, vv_error *err) {
    char *const copy = strdup(path);
    if (copy && VEC_PUSH(paths, copy)) return 0;
    free(copy);
    return vv_fail_memory(err);
}

void path_list_free(path_list *paths) {
    for (size_t i = 0; i < paths->len; i++) free(paths->at[i]);
    VEC_FREE(paths);
}

struct mount_search {
    dev_t device;
    path_list *found;
    vv_error *err;
    VEC(unsigned long) first_ids;    /* The first mount of each table read so far. */
    VEC(struct mount_entry) parents; /* The device's mounts in the table at hand. */
    bool is_first;
};

/* Most processes share a few namespaces, and no mount is in two, so a table's first mount
 * identifies it. Returns 1 for a table that has been read already. */
static int add_if_parent(void *context, const struct mount_entry *mount) {
    struct mount_search *const s = context;
    for (size_t i = 0; s->is_first && i < s->first_ids.len; i++)
        if (s->first_ids.at[i] == mount->id) return 1;
    if ((s->is_first && !VEC_PUSH(&s->first_ids, mount->id)) ||
        (mount->device == s->device && !VEC_PUSH(&s->parents, *mount)))
        return vv_fail_memory(s->err);
    s->is_first = false;
    return 0;
}

static int add_child(const struct mount_search *s, const struct mount_entry *parent,
                     const char *dir) {
    const char *const top = strcmp(parent->dir, "/") == 0 ? "" : parent->dir;
    const char *const shown = strcmp(parent->root, "/") == 0 ? "" : parent->root;
    if (strncmp(dir, top, strlen(top)) != 0) return 0;
    char *path = NULL;
    if (asprintf(&path, "%s%s", shown, dir + strlen(top)) < 0) return vv_fail_memory(s->err);
    if (*path == '/') memmove(path, path + 1, strlen(path));
    if (VEC_PUSH(s->found, path)) return 0;
    free(path);
    return vv_fail_memory(s->err);
}

static int add_if_child(void *context, const struct mount_entry *mount) {
    const struct mount_search *const s = context;
    for (size_t i = 0; i < s->parents.len; i++)
        if (s->parents.at[i].id == mount->parent_id)
            return add_child(s, &s->parents.at[i], mount->dir);
    return 0;
}

static int search_table(struct mount_search *s, const char *table) {
    s->is_first = true;
    s->parents.len = 0;
    const int rc = mount_table_visit(table, add_if_parent, s, s->err);
    if (rc != 0 || s->parents.len == 0) return rc < 0 ? rc : 0;
    return mount_table_visit(table, add_if_child, s, s->err);
}

/* Any other failure is that of a process which has ended, or is closed to us. */
static int search_process(void *search, pid_t pid) {
    return search_table(search, process_path(pid, "mountinfo").text) == -ENOMEM ? -ENOMEM : 0;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_and_drop_repeats(path_list *paths) {
    VEC_SORT(paths, compare_paths);
    size_t len = 0;
    for (size_t i = 0; i < paths->len; i++) {
        if (len > 0 && strcmp(paths->at[len - 1], paths->at[i]) == 0)
            free(paths->at[i]);
        else
            paths->at[len++] = paths->at[i];
    }
    paths->len = len;
}

int processes_list_mount_points(dev_t device, path_list *out, vv_error *err) {
    struct mount_search s = {.device = device, .found = out, .err = err};
    int rc = search_table(&s, MOUNT_TABLE_OWN);
    if (rc == 0) rc = processes_visit(search_process, &s);
    VEC_FREE(&s.first_ids);
    VEC_FREE(&s.parents);
    sort_and_drop_repeats(out);
    return rc;
}

struct other_mount_search {
    struct mount_entry own;
    bool wants_branch;
    char *found;
};

static int keep_if_other(void *context, const struct mount_entry *mount) {
    const struct other_mount_search *const s = context;
    if (mount->device != s->own.device || mount->id == s->own.id) return 0;
    const bool is_branch =
        strncmp(mount->root, "/" MOUNT_BRANCHES_DIR "/", strlen("/" MOUNT_BRANCHES_DIR "/")) == 0;
    if (mount_table_goes_with(mount, &s->own) || (s->wants_branch && !is_branch)) return 0;
    memcpy(s->found, mount->dir, PATH_MAX);
    return 1;
}

static int return_if_it_has_other(void *search, pid_t pid) {
    vv_error ignored; /* That of a process which has ended, or is closed to us. */
    const struct process_path table = process_path(pid, "mountinfo");
    return mount_table_visit(table.text, keep_if_other, search, &ignored) > 0 ? pid : 0;
}

static pid_t find_other_mount(const char *dir, bool wants_branch, char out[static PATH_MAX]) {
    struct other_mount_search s = {.wants_branch = wants_branch};
    s.found = out;
    vv_error ignored;
    if (mount_table_find(dir, &s.own, &ignored) <= 0) return 0;
    if (mount_table_visit(MOUNT_TABLE_OWN, keep_if_other, &s, &ignored) > 0) return getpid();
    return processes_visit(return_if_it_has_other, &s);
}

pid_t processes_find_other_mount(const char *dir, char out[static PATH_MAX]) {
    return find_other_mount(dir, false, out);
}

pid_t processes_find_branch_mount(const char *dir, char out[static PATH_MAX]) {
    return find_other_mount(dir, true, out);
}

/* ---- Writers ---- */

struct writer_search {
    writer_visitor *visit;
    void *context;
};

static void visit_writer(void *search, const struct file_use *use) {
    const struct writer_search *const s = search;
    s->visit(s->context, use->pid, use->inode);
}

void processes_visit_writers(dev_t device, writer_visitor *visit, void *context) {
    processes_visit_uses(device, USES_WRITING, visit_writer,
                         &(struct writer_search){visit, context});
}

/* ---- Working directories ---- */

/* Returns 0 for the first process, or one that has ended. */
static pid_t parent_of(pid_t pid) {
    static const char label[] = "PPid:";
    FILE *const status = fopen(process_path(pid, "status").text, "re");
    if (!status) return 0;
    char *line = NULL;
    long parent = 0;
    for (size_t capacity = 0; parent == 0 && getline(&line, &capacity, status) > 0;)
        if (strncmp(line, label, strlen(label)) == 0)
            parent = strtol(line + strlen(label), NULL, 10);
    free(line);
    (void)fclose(status);
    return (pid_t)parent;
}

static bool is_in_our_jobs(pid_t pid) {
    const pid_t group = getpgid(pid);
    for (pid_t ours = getpid(); ours > 0; ours = parent_of(ours))
        if (getpgid(ours) == group) return true;
    return false;
}

static bool works_in(pid_t pid, const char *dir) {
    const struct process_path link = process_path(pid, "cwd");
    char path[PATH_MAX] = "";
    const size_t len = strlen(dir);
    if (readlink(link.text, path, sizeof path - 1) < 0 || strncmp(path, dir, len) != 0 ||
        (path[len] && path[len] != '/'))
        return false;
    /* In another mount namespace the same path may lead elsewhere. */
    struct stat theirs;
    struct stat ours;
    return stat(link.text, &theirs) == 0 && stat(path, &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static int return_if_working_in(void *dir, pid_t pid) {
    return works_in(pid, *(const char **)dir) && !is_in_our_jobs(pid) ? pid : 0;
}

pid_t processes_find_working_in(const char *dir) {
    return processes_visit(return_if_working_in, (void *)&dir);
}

pid_t processes_find_caller_in(const char *dir) {
    pid_t pid = getppid();
    while (pid > 0 && !works_in(pid, dir)) pid = parent_of(pid);
    return pid;
}
