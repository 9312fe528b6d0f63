#include "fuse/kernel/authorize.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/env/dir_lock.h"
#include "base/env/proc.h"
#include "fs/core/actors.h"
#include "fs/core/processes.h"
#include "fs/core/rows.h"
#include "fuse/kernel/caller.h"
#include "table/system_tables.h"

#define RULE "only a process that could write the store itself may destroy history, and this one "

static const struct authority cannot_write = {
    .refusal = RULE "cannot write the store's directory; do this from outside its sandbox"};
static const struct authority may_be_confined = {
    .refusal = RULE "may be in a sandbox; if it is not, run it with 3<>STORE/" DIR_LOCK_FILE};
static const struct authority may_be_confined_in_cluster = {
    .refusal =
        RULE "may be in a sandbox; do this beside the daemon, or name the cluster's address"};
static const struct authority has_exited = {.refusal = "the process that connected has exited"};

/* ---- What /proc shows of a sandbox ---- */

/* Returns the first line of a thread's file that starts with `label`, for free(); or NULL. */
static char *find_line(pid_t thread, const char *file, const char *label) {
    FILE *const lines = fopen(process_path(thread, file).text, "re");
    if (!lines) return NULL;
    char *line = NULL;
    bool is_found = false;
    for (size_t capacity = 0; !is_found && getline(&line, &capacity, lines) > 0;)
        is_found = strncmp(line, label, strlen(label)) == 0;
    (void)fclose(lines);
    if (is_found) return line;
    free(line);
    return NULL;
}

/* The first mount's id is unique to the mount namespace, and a chroot changes that line too. */
static bool sees_our_mounts(pid_t thread) {
    char *const ours = find_line(getpid(), "mountinfo", "");
    char *const theirs = find_line(thread, "mountinfo", "");
    const bool is_same = ours && theirs && strcmp(ours, theirs) == 0;
    free(ours);
    free(theirs);
    return is_same;
}

/* Nothing shows another process's Landlock rules. But those need no_new_privs, short of
 * CAP_SYS_ADMIN, so a thread that has that flag is in doubt, as is one that we cannot see. */
static bool may_have_hidden_rules(pid_t thread) {
    char *const unset = find_line(thread, "status", "NoNewPrivs:\t0");
    const bool is_in_doubt = unset == NULL;
    free(unset);
    return is_in_doubt;
}

/* Opens the directory that the thread has at the store's path. */
static int open_store_as(pid_t thread, int store_fd) {
    char link[sizeof "/proc/self/fd/-2147483648"];
    char path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", store_fd);
    if (readlink(link, path, sizeof path - 1) < 0) return -1;
    /* We may not look into the root of a more privileged process, but need not if it is ours. */
    if (sees_our_mounts(thread)) return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const int root_fd = open(process_path(thread, "root").text, O_PATH | O_CLOEXEC);
    if (root_fd < 0) return -1;
    const struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT};
    const int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    close(root_fd);
    return fd;
}

/* Makes the proof that a command would, through the thread's own mounts. */
static bool has_writable_mount_of(pid_t thread, int store_fd) {
    const int dir_fd = open_store_as(thread, store_fd);
    if (dir_fd < 0) return false;
    const int proof_fd = dir_lock_open_proof(dir_fd);
    const bool is_proven = dir_lock_is_proof(store_fd, proof_fd);
    if (proof_fd >= 0) close(proof_fd);
    close(dir_fd);
    return is_proven;
}

static bool holds_proof(pid_t thread, int store_fd) {
    struct stat file;
    return fstatat(store_fd, DIR_LOCK_FILE, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
           caller_has_open_for_writing(thread, &file);
}

/* ---- Deciding ---- */

const struct authority *authorize_outside_runs(struct fs *fs, pid_t pid) {
    if (pid == 0) return &authority_full;
    if (actors_run_of(fs, pid) || process_tag(pid)) return &authority_of_run;
    /* Otherwise a process could leave its connection to a child, and exit. */
    return kill(pid, 0) < 0 && errno == ESRCH ? &has_exited : &authority_full;
}

const struct authority *authorize_by_proof(struct fs *fs, pid_t pid, int store_fd, int proof_fd) {
    const struct authority *const found = authorize_outside_runs(fs, pid);
    return found->refusal || dir_lock_is_proof(store_fd, proof_fd) ? found : &cannot_write;
}

const struct authority *authorize_in_cluster(struct fs *fs, pid_t pid) {
    const struct authority *const found = authorize_outside_runs(fs, pid);
    if (found->refusal || (!may_have_hidden_rules(pid) && sees_our_mounts(pid))) return found;
    return &may_be_confined_in_cluster;
}

const struct authority *authorize_thread(struct fs *fs, pid_t thread) {
    const int store_fd = system_directory(fs_rows(fs)->db);
    if (store_fd < 0) return authorize_in_cluster(fs, thread);
    const struct authority *const found = authorize_outside_runs(fs, thread);
    if (found->refusal || holds_proof(thread, store_fd)) return found;
    if (may_have_hidden_rules(thread)) return &may_be_confined;
    return has_writable_mount_of(thread, store_fd) ? found : &cannot_write;
}
