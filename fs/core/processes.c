#include "fs/core/processes.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/thread.h"
#include "fs/core/command_lines.h"
#include "fs/core/program_name.h"

/* No process can exec, or end and have its id reused, in less time than this. */
#define EXEC_NS (100 * VV_NS_PER_US)

/* An interpreter keeps its comm when it execs itself for another script, and so may a program with
 * a long name. That may have happened whenever it has been quiet for as long as the quickest takes
 * to start. Only its command line tells, which is slow to read, so after a burst that is read again
 * at a limited rate. */
#define INTERPRETER_START_NS (300 * VV_NS_PER_US)
#define REREAD_INTERVAL_NS (100 * VV_NS_PER_MS)
#define REREAD_BURST_NS (16 * REREAD_INTERVAL_NS)

enum {
    SETS = 32,
    WAYS = 4, /* Each process that is remembered costs a descriptor. */
    MAX_ANCESTORS = 256,
};

struct process {
    pid_t pid; /* Or a thread's id. 0 in a free slot. */
    /* Its comm, which stays bound to this very process. One read thus tells whether the id has been
     * reused, and whether the process has become another program. */
    int comm_fd;
    char comm[PROGRAM_COMM_SIZE];
    pid_t process; /* Differs from `pid` for any thread but the main one. */
    enum program_kind kind;
    int64_t rereads_paid_ns; /* When the limited rate will have caught up with those so far. */
    int64_t checked_ns;
    int64_t used_ns;
    uint64_t tag;
    struct actor actor;
};

/* The programs above a process stay as they were first seen, even if its parent exits. */
struct slot {
    struct process process;
    struct actor above;
};

struct process_set {
    pthread_mutex_t mu;
    struct slot ways[WAYS];
};

struct processes {
    run_chooser *choose;
    void *context;
    struct command_lines *command_lines;
    struct process_set sets[SETS];
};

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
        for (size_t i = 0; i < WAYS; i++) drop_locked(&set->ways[i].process);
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
static struct slot *slot_locked(struct process_set *set, pid_t pid) {
    struct slot *oldest = set->ways;
    for (struct slot *slot = set->ways; slot < set->ways + WAYS; slot++) {
        if (slot->process.pid == pid) return slot;
        if (slot->process.used_ns < oldest->process.used_ns) oldest = slot;
    }
    return oldest;
}

void processes_forget(struct processes *all, pid_t pid) {
    struct process_set *const set = lock_set(all, pid);
    struct process *const p = &slot_locked(set, pid)->process;
    if (p->pid == pid) drop_locked(p);
    pthread_mutex_unlock(&set->mu);
}

static void copy_process(struct process *to, const struct process *from) {
    memcpy(to, from, offsetof(struct process, actor) + actor_size(&from->actor));
}

static void remember(struct processes *all, const struct process *found,
                     const struct actor *above) {
    struct process_set *const set = lock_set(all, found->pid);
    struct slot *const slot = slot_locked(set, found->pid);
    drop_locked(&slot->process);
    copy_process(&slot->process, found);
    actor_copy(&slot->above, above);
    pthread_mutex_unlock(&set->mu);
}

enum recollection {
    NOT_KNOWN,
    OUTDATED, /* It is the same process, but may be another program by now. */
    CURRENT,
};

static bool is_due_for_rereading(struct process *p, int64_t now, int64_t idle_ns) {
    if (p->kind == PROGRAM_PLAIN || idle_ns < INTERPRETER_START_NS ||
        p->rereads_paid_ns - now > REREAD_BURST_NS)
        return false;
    p->rereads_paid_ns = VV_MAX(p->rereads_paid_ns, now) + REREAD_INTERVAL_NS;
    return true;
}

static enum recollection check_locked(struct process *p, int64_t now) {
    const int64_t idle_ns = now - p->used_ns;
    p->used_ns = now;
    if (now - p->checked_ns < EXEC_NS) return CURRENT;
    char comm[PROGRAM_COMM_SIZE];
    if (!process_read_comm(p->comm_fd, comm)) return NOT_KNOWN;
    p->checked_ns = now;
    /* A thread may call itself what it likes. */
    if (p->process != p->pid) return CURRENT;
    if (memcmp(comm, p->comm, sizeof comm) == 0)
        return is_due_for_rereading(p, now, idle_ns) ? OUTDATED : CURRENT;
    memcpy(p->comm, comm, sizeof comm);
    p->kind = program_kind_of(comm);
    return OUTDATED;
}

/* Takes an outdated process out of the cache, and fills in `above`. Its descriptor is then the
 * caller's. */
static enum recollection recall(struct processes *all, pid_t pid, int64_t now, struct process *out,
                                struct actor *above) {
    struct process_set *const set = lock_set(all, pid);
    struct slot *const slot = slot_locked(set, pid);
    struct process *const p = &slot->process;
    enum recollection result = NOT_KNOWN;
    if (p->pid == pid) {
        result = check_locked(p, now);
        copy_process(out, p);
        if (result == OUTDATED) {
            actor_copy(above, &slot->above);
            p->pid = 0;
        }
        if (result != CURRENT) drop_locked(p);
    }
    pthread_mutex_unlock(&set->mu);
    return result;
}

/* ---- Looking a process up ---- */

/* Replaces the programs with the process's own, followed by those of `above`. */
static void name_programs(struct processes *all, struct process *p, const struct actor *above) {
    actor_clear_programs(&p->actor);
    if (p->kind == PROGRAM_PLAIN) {
        actor_add_program(&p->actor, p->comm);
    } else {
        char line[COMMAND_LINE_BYTES];
        const size_t len = command_lines_read(all->command_lines, p->pid, line);
        program_add_names(p->comm, slice_of(line, len), &p->actor);
    }
    actor_add_programs_of(&p->actor, above);
}

static bool find(struct processes *all, pid_t pid, int depth, int64_t now, struct process *out);

/* Finds a new process's parent, or a thread's process, and gives it their run and programs. Returns
 * whether it is that same program. */
static bool inherit(struct processes *all, struct process *p, int depth, struct process *above) {
    const struct process_status status =
        depth == 0 ? process_status_of_sender(p->pid) : process_status(p->pid);
    p->process = status.process;
    const bool is_thread = p->process != p->pid;
    const pid_t next = is_thread ? status.process : status.parent;
    bool has_above = find(all, next, depth + 1, p->checked_ns, above);
    /* If the parent has just exited, the process has another by now. */
    if (!has_above && !is_thread && next != 0 && depth < MAX_ANCESTORS)
        has_above = find(all, process_parent(p->pid), depth + 1, p->checked_ns, above);
    if (!has_above) *above = (struct process){0};
    actor_copy(&p->actor, &above->actor);
    p->tag = is_thread ? above->tag : process_tag(p->pid);
    if (p->tag && p->tag != above->tag)
        p->actor.run =
            all->choose(all->context, above->actor.run, p->tag, process_real_uid(p->pid));
    /* This spares reading the command line of each fork in which a shell opens a redirection.
     * Process 1 adopts orphans, which are not its forks. */
    return is_thread ||
           (status.is_fork && above->pid > 1 && memcmp(p->comm, above->comm, sizeof p->comm) == 0);
}

static bool open_process(pid_t pid, int64_t now, struct process *out) {
    out->pid = pid;
    out->comm_fd = process_open_file(pid, "comm");
    if (out->comm_fd < 0) return false;
    if (!process_read_comm(out->comm_fd, out->comm)) {
        close(out->comm_fd);
        return false;
    }
    out->kind = program_kind_of(out->comm);
    out->rereads_paid_ns = 0;
    out->checked_ns = out->used_ns = now;
    return true;
}

static bool find(struct processes *all, pid_t pid, int depth, int64_t now, struct process *out) {
    if (pid <= 0 || depth > MAX_ANCESTORS) return false;
    struct process above;
    const enum recollection known = recall(all, pid, now, out, &above.actor);
    if (known == CURRENT) return true;
    if (known == NOT_KNOWN && !open_process(pid, now, out)) return false;
    if (known == OUTDATED || !inherit(all, out, depth, &above))
        name_programs(all, out, &above.actor);
    /* If its status could not be read, as for lack of descriptors, the next request tries again. */
    if (out->process)
        remember(all, out, &above.actor);
    else
        close(out->comm_fd);
    return true;
}

pid_t processes_describe(struct processes *all, pid_t thread, struct actor *out) {
    struct process found;
    if (!find(all, thread, 0, thread_now_ns(), &found)) found = (struct process){0};
    actor_copy(out, &found.actor);
    return found.process;
}
