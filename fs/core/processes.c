/* A process waits for its request to be answered, and may hold the kernel's locks meanwhile. So
 * this reads only files that take none: comm, status and limits. stat would wait for an exec. */
#include "fs/core/processes.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/thread.h"
#include "fs/core/command_lines.h"
#include "fs/core/program_name.h"

/* No process can exec, or end and have its id reused, in less time than this. */
#define EXEC_NS (100 * VV_NS_PER_US)
#define INTERPRETER_START_NS (300 * VV_NS_PER_US)

enum {
    SETS = 32,
    WAYS = 4, /* Each process that is remembered costs a descriptor. */
    MAX_ANCESTORS = 256,
    STATUS_BYTES = 512, /* The lines that we need are among the first. */
    LIMITS_BYTES = 2048,
};

struct process {
    pid_t pid; /* Or a thread's id. 0 in a free slot. */
    /* Its comm, which stays bound to this very process. One read thus tells whether the id has been
     * reused, and whether the process has become another program. */
    int comm_fd;
    char comm[PROGRAM_COMM_SIZE];
    /* It is an interpreter's fork, which may yet exec the same interpreter for another script. */
    bool is_subshell;
    int64_t checked_ns;
    int64_t used_ns;
    uint64_t tag;
    struct actor actor;
};

struct process_set {
    pthread_mutex_t mu;
    struct process ways[WAYS];
};

struct processes {
    run_chooser *choose;
    void *context;
    struct command_lines *command_lines;
    struct process_set sets[SETS];
};

/* ---- /proc ---- */

static int open_file(pid_t pid, const char *name) {
    char path[sizeof "/proc/-2147483648/status"];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool read_text(int fd, char *out, size_t size) {
    const ssize_t len = fd < 0 ? 0 : pread(fd, out, size - 1, 0);
    out[VV_MAX(len, 0)] = '\0';
    return len > 0;
}

static void read_file(pid_t pid, const char *name, char *out, size_t size) {
    const int fd = open_file(pid, name);
    (void)read_text(fd, out, size);
    if (fd >= 0) close(fd);
}

static bool read_comm(int fd, char out[static PROGRAM_COMM_SIZE]) {
    if (!read_text(fd, out, PROGRAM_COMM_SIZE)) return false;
    out[strcspn(out, "\n")] = '\0';
    return true;
}

static uint64_t number_after(const char *text, const char *label) {
    const char *const line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

struct status {
    pid_t process;
    pid_t parent;
    uint32_t uid;
};

static struct status status_of(pid_t thread) {
    char text[STATUS_BYTES];
    read_file(thread, "status", text, sizeof text);
    return (struct status){(pid_t)number_after(text, "\nTgid:"),
                           (pid_t)number_after(text, "\nPPid:"),
                           (uint32_t)number_after(text, "\nUid:")};
}

pid_t process_parent(pid_t pid) {
    return status_of(pid).parent;
}

/* prlimit would tell this only about the daemon's own user. */
uint64_t process_tag(pid_t pid) {
    static const char label[] = "\nMax file locks";
    char text[LIMITS_BYTES];
    read_file(pid, "limits", text, sizeof text);
    const char *soft = strstr(text, label);
    if (!soft) return 0;
    soft += strlen(label);
    soft += strspn(soft, " ");
    const uint64_t hard = strtoull(soft + strcspn(soft, " "), NULL, 10);
    return run_tag_is_valid(hard) ? hard : 0;
}

/* ---- The cache ---- */

struct processes *processes_new(run_chooser *choose, void *context) {
    struct processes *const all = calloc(1, sizeof *all);
    if (all) all->command_lines = command_lines_new();
    if (!all || !all->command_lines) {
        free(all);
        return NULL;
    }
    all->choose = choose;
    all->context = context;
    for (size_t i = 0; i < SETS; i++) pthread_mutex_init(&all->sets[i].mu, NULL);
    return all;
}

static void drop_locked(struct process *p) {
    if (p->pid) close(p->comm_fd);
    p->pid = 0;
    p->used_ns = 0;
}

void processes_free(struct processes *all) {
    if (!all) return;
    for (struct process_set *set = all->sets; set < all->sets + SETS; set++) {
        for (size_t i = 0; i < WAYS; i++) drop_locked(&set->ways[i]);
        pthread_mutex_destroy(&set->mu);
    }
    command_lines_free(all->command_lines);
    free(all);
}

static struct process_set *lock_set(struct processes *all, pid_t pid) {
    struct process_set *const set = &all->sets[(size_t)pid % SETS];
    pthread_mutex_lock(&set->mu);
    return set;
}

/* Returns the process's slot, or else the one that has gone unused for longest. */
static struct process *slot_locked(struct process_set *set, pid_t pid) {
    struct process *oldest = set->ways;
    for (struct process *p = set->ways; p < set->ways + WAYS; p++) {
        if (p->pid == pid) return p;
        if (p->used_ns < oldest->used_ns) oldest = p;
    }
    return oldest;
}

void processes_forget(struct processes *all, pid_t pid) {
    struct process_set *const set = lock_set(all, pid);
    struct process *const p = slot_locked(set, pid);
    if (p->pid == pid) drop_locked(p);
    pthread_mutex_unlock(&set->mu);
}

static void remember(struct processes *all, const struct process *found) {
    struct process_set *const set = lock_set(all, found->pid);
    struct process *const p = slot_locked(set, found->pid);
    drop_locked(p);
    *p = *found;
    pthread_mutex_unlock(&set->mu);
}

enum recollection {
    NOT_KNOWN,
    OUTDATED, /* It is the same process, but may be another program by now. */
    CURRENT,
};

static enum recollection check_locked(struct process *p) {
    const int64_t now = thread_now_ns();
    const int64_t idle_ns = now - p->used_ns;
    p->used_ns = now;
    if (now - p->checked_ns < EXEC_NS) return CURRENT;
    char comm[PROGRAM_COMM_SIZE];
    if (!read_comm(p->comm_fd, comm)) return NOT_KNOWN;
    if (strcmp(comm, p->comm) != 0 || (p->is_subshell && idle_ns >= INTERPRETER_START_NS))
        return OUTDATED;
    p->checked_ns = now;
    return CURRENT;
}

/* Takes an outdated process out of the cache, and its descriptor is then the caller's. */
static enum recollection recall(struct processes *all, pid_t pid, struct process *out) {
    struct process_set *const set = lock_set(all, pid);
    struct process *const p = slot_locked(set, pid);
    enum recollection result = NOT_KNOWN;
    if (p->pid == pid) {
        result = check_locked(p);
        memcpy(out, p, offsetof(struct process, actor.programs) + p->actor.programs_len);
        if (result == OUTDATED) p->pid = 0;
        if (result != CURRENT) drop_locked(p);
    }
    pthread_mutex_unlock(&set->mu);
    return result;
}

/* ---- Looking a process up ---- */

/* Replaces the programs with the process's own, followed by those of `above`. */
static void name_programs(struct processes *all, struct process *p, const struct actor *above) {
    char line[COMMAND_LINE_BYTES];
    const size_t len = program_needs_command_line(p->comm)
                           ? command_lines_read(all->command_lines, p->pid, line)
                           : 0;
    struct actor named = {.run = p->actor.run};
    program_add_names(p->comm, slice_of(line, len), &named);
    p->is_subshell = program_is_interpreter(p->comm) && actor_program(&named) &&
                     actor_program(above) &&
                     strcmp(actor_program(&named), actor_program(above)) == 0;
    for (const char *name = NULL; (name = actor_next_program(above, name));)
        actor_add_program(&named, name);
    p->actor = named;
}

static bool find(struct processes *all, pid_t pid, int depth, struct process *out);

/* A thread goes by its process's name, whatever it calls itself. */
static void inherit(struct processes *all, struct process *p, int depth) {
    struct status status = status_of(p->pid);
    const bool is_thread = status.process != p->pid;
    struct process above;
    bool has_above = find(all, is_thread ? status.process : status.parent, depth + 1, &above);
    /* If the parent has just exited, the process has another by now. */
    if (!has_above && !is_thread && status.parent != 0 && depth < MAX_ANCESTORS)
        has_above = find(all, process_parent(p->pid), depth + 1, &above);
    if (!has_above) above = (struct process){0};
    p->actor = above.actor;
    p->tag = above.tag;
    if (is_thread) return;
    p->tag = process_tag(p->pid);
    if (p->tag && p->tag != above.tag)
        p->actor.run = all->choose(all->context, above.actor.run, p->tag, status.uid);
    name_programs(all, p, &above.actor);
}

static bool find(struct processes *all, pid_t pid, int depth, struct process *out) {
    if (pid <= 0 || depth > MAX_ANCESTORS) return false;
    const enum recollection known = recall(all, pid, out);
    if (known == CURRENT) return true;
    const uint32_t earlier_run = known == OUTDATED ? out->actor.run : 0;
    const int fd = known == OUTDATED ? out->comm_fd : open_file(pid, "comm");
    *out = (struct process){.pid = pid, .comm_fd = fd};
    if (!read_comm(fd, out->comm)) {
        if (fd >= 0) close(fd);
        return false;
    }
    out->checked_ns = thread_now_ns();
    inherit(all, out, depth);
    if (earlier_run) out->actor.run = earlier_run;
    out->used_ns = thread_now_ns();
    remember(all, out);
    return true;
}

void processes_describe(struct processes *all, pid_t thread, struct actor *out) {
    struct process found;
    if (find(all, thread, 0, &found))
        memcpy(out, &found.actor, offsetof(struct actor, programs) + found.actor.programs_len);
    else
        *out = (struct actor){0};
}
