#include "base/env/holders.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static VV_PRINTF(1, 2) struct holders say(const char *format, ...) {
    struct holders out;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(out.text, sizeof out.text, format, args);
    va_end(args);
    return out;
}

/* ---- Processes ---- */

struct users {
    uint64_t mount_id; /* Or 0 for any. */
    uint64_t inode;    /* Likewise. */
    struct file_use first;
    pid_t last;
    unsigned count; /* Of processes. */
};

/* This process is passed over: it has its working directory from its shell, which is the one to
 * name. */
static void count_user(void *context, const struct file_use *use) {
    struct users *const u = context;
    if (use->pid == u->last || use->pid == getpid() || (u->inode && use->inode != u->inode) ||
        (u->mount_id && use->mount_id && use->mount_id != u->mount_id))
        return;
    if (u->count++ == 0) u->first = *use;
    u->last = use->pid;
}

static struct holders describe_users(const struct users *u) {
    char path[PATH_MAX] = "";
    if (readlink(u->first.link.text, path, sizeof path - 1) < 0)
        (void)snprintf(path, sizeof path, "a file there");
    const struct process_name name = process_name(u->first.pid);
    const struct holders use = u->first.kind == FILE_USE_DIRECTORY
                                   ? say("%s is in %s", name.text, path)
                                   : say("%s has %s open", name.text, path);
    if (u->count > 1)
        return say("%s, and %u more %s it; end or move them first ('fuser -vm' lists them)",
                   use.text, u->count - 1, u->count > 2 ? "processes use" : "process uses");
    return say("%s; %s that first", use.text, u->first.kind == FILE_USE_DIRECTORY ? "move" : "end");
}

pid_t holders_find_opener(int fd) {
    struct stat file;
    if (fstat(fd, &file) < 0) return 0;
    struct users users = {.inode = file.st_ino};
    processes_visit_uses(file.st_dev, USES_ALL, count_user, &users);
    return users.first.pid;
}

/* ---- Mounts ---- */

struct mount_search {
    unsigned long parent_id; /* The mount that is wanted is on this one, */
    dev_t device;            /* or else it has this device. */
    struct mount_entry found;
};

static int keep_if_wanted(void *context, const struct mount_entry *mount) {
    struct mount_search *const s = context;
    if (s->parent_id ? mount->parent_id != s->parent_id : mount->device != s->device) return 0;
    s->found = *mount;
    return 1;
}

static bool find_in_table(const char *table, struct mount_search *s) {
    vv_error ignored; /* That of a process which has ended, or is closed to us. */
    return mount_table_visit(table, keep_if_wanted, s, &ignored) > 0;
}

static int return_if_mounted(void *search, pid_t pid) {
    return find_in_table(process_path(pid, "mountinfo").text, search) ? pid : 0;
}

/* Overlays and loop devices hold files inside the kernel, where /proc does not show it. */
static struct holders describe_hidden(const char *what) {
    if (geteuid() != 0)
        return say("%s of another user holds it; run this as root to see which", what);
    return say("an overlay or a loop device holds it (see 'findmnt -t overlay' and 'losetup'), or "
               "%s that this one cannot see",
               what);
}

struct holders holders_of_mount(const struct mount_entry *mount, enum use_filter filter) {
    struct mount_search child = {.parent_id = mount->id};
    if (filter == USES_ALL && find_in_table(MOUNT_TABLE_OWN, &child))
        return say("%s is mounted in it; unmount that first", child.found.dir);
    /* A writer through any of its mounts keeps a filesystem writable. */
    struct users users = {.mount_id = filter == USES_ALL ? mount->id : 0};
    processes_visit_uses(mount->device, filter, count_user, &users);
    if (users.count > 0) return describe_users(&users);
    char cwd[PATH_MAX];
    const size_t len = strlen(mount->dir);
    if (filter == USES_ALL && getcwd(cwd, sizeof cwd) && strncmp(cwd, mount->dir, len) == 0 &&
        (!cwd[len] || cwd[len] == '/'))
        return say("this command runs in it; cd out of it first");
    return describe_hidden("a process");
}

/* As `lsns` and `ls -l /proc/PID/ns` show it. Only its owner and root may read that. */
static struct holders describe_namespace(pid_t pid) {
    struct stat namespace;
    if (stat(process_path(pid, "ns/mnt").text, &namespace) < 0)
        return say("another mount namespace");
    return say("mount namespace %ju", (uintmax_t) namespace.st_ino);
}

struct holders holders_of_filesystem(dev_t device) {
    struct mount_search s = {.device = device};
    if (find_in_table(MOUNT_TABLE_OWN, &s))
        return say("a bind mount at %s still uses it; unmount it there", s.found.dir);
    const pid_t pid = processes_visit(return_if_mounted, &s);
    if (pid > 0)
        return say("%s has it mounted at %s, in %s; end that, or unmount it there",
                   process_name(pid).text, s.found.dir, describe_namespace(pid).text);
    struct users users = {0};
    processes_visit_uses(device, USES_ALL, count_user, &users);
    return users.count > 0 ? describe_users(&users)
                           : describe_hidden("a process or mount namespace");
}

bool holders_is_detached(const char *dir, dev_t device) {
    struct mount_entry entry;
    vv_error ignored;
    const int found = mount_table_find(dir, &entry, &ignored);
    return found == 0 || (found > 0 && entry.device != device);
}
