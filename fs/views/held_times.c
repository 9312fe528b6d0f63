#include "fs/views/held_times.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/env/proc.h"
#include "base/thread.h"
#include "base/vec.h"

#define SWEEP_INTERVAL_NS VV_NS_PER_S

/* A hold may run out between a lookup and the open that follows, which must still find it. */
#define LOOKUP_GRACE_NS VV_NS_PER_S

enum {
    PROC_TEXT_BYTES = 1024,
    FIELDS_FROM_NAME_TO_START = 20, /* In /proc/PID/stat they are the 2nd and the 22nd. */
};

struct hold {
    struct process process;
    char *name;
    int64_t time;
    struct varve_pin *pin;
    int64_t linger_ns;
    uint64_t serial;
    uint32_t opens;
    int64_t ends_ns; /* Counts only while nothing is open. */
    int64_t looked_up_ns;
};

struct held_times {
    pthread_t sweeper;
    pthread_mutex_t mu; /* Guards the rest. */
    pthread_cond_t wake;
    VEC(struct hold) holds;
    uint64_t last_serial;
    bool is_closing;
};

/* ---- Processes ---- */

/* Reads the start of one of the thread's files in /proc, or else leaves `out` empty. */
static void read_proc(pid_t thread, const char *file, char out[static PROC_TEXT_BYTES]) {
    const int fd = open(process_path(thread, file).text, O_RDONLY | O_CLOEXEC);
    const ssize_t len = fd < 0 ? 0 : read(fd, out, PROC_TEXT_BYTES - 1);
    if (fd >= 0) close(fd);
    out[VV_MAX(len, 0)] = '\0';
}

static pid_t pid_of(pid_t thread) {
    static const char label[] = "\nTgid:";
    char text[PROC_TEXT_BYTES];
    read_proc(thread, "status", text);
    const char *const line = strstr(text, label);
    return line ? (pid_t)strtol(line + strlen(label), NULL, 10) : thread;
}

struct process held_times_process_of(pid_t thread) {
    const pid_t pid = pid_of(thread);
    char text[PROC_TEXT_BYTES];
    read_proc(pid, "stat", text);
    const char *field = strrchr(text, ')'); /* The program's name may hold spaces. */
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++) field = strchr(field + 1, ' ');
    return (struct process){pid, field ? strtoull(field, NULL, 10) : 0};
}

static bool has_exited(pid_t pid) {
    return kill(pid, 0) < 0 && errno == ESRCH;
}

/* ---- Ending holds ---- */

static void remove_locked(struct held_times *all, struct hold *hold) {
    varve_unpin(hold->pin);
    free(hold->name);
    *hold = all->holds.at[--all->holds.len];
}

static void sweep_locked(struct held_times *all) {
    const int64_t now = thread_now_ns();
    for (size_t i = all->holds.len; i-- > 0;) {
        struct hold *const hold = &all->holds.at[i];
        const bool is_over = now >= VV_MAX(hold->ends_ns, hold->looked_up_ns + LOOKUP_GRACE_NS);
        if (hold->opens == 0 && (is_over || has_exited(hold->process.pid)))
            remove_locked(all, hold);
    }
}

void held_times_sweep(struct held_times *all) {
    pthread_mutex_lock(&all->mu);
    sweep_locked(all);
    pthread_mutex_unlock(&all->mu);
}

static void *keep_sweeping(void *context) {
    struct held_times *const all = context;
    pthread_mutex_lock(&all->mu);
    while (!all->is_closing) {
        if (all->holds.len == 0)
            pthread_cond_wait(&all->wake, &all->mu);
        else if (!thread_wait_until(&all->wake, &all->mu, thread_now_ns() + SWEEP_INTERVAL_NS))
            sweep_locked(all);
    }
    pthread_mutex_unlock(&all->mu);
    return NULL;
}

/* Holds with something open are not counted: each costs its process a descriptor. */
static void make_room_locked(struct held_times *all) {
    if (all->holds.len < HELD_TIMES_MAX_IDLE) return;
    sweep_locked(all);
    size_t idle = 0;
    struct hold *first_to_end = NULL;
    for (size_t i = 0; i < all->holds.len; i++) {
        struct hold *const hold = &all->holds.at[i];
        if (hold->opens > 0) continue;
        idle++;
        if (!first_to_end || hold->ends_ns < first_to_end->ends_ns) first_to_end = hold;
    }
    if (idle >= HELD_TIMES_MAX_IDLE) remove_locked(all, first_to_end);
}

static void destroy(struct held_times *all) {
    while (all->holds.len > 0) remove_locked(all, &all->holds.at[all->holds.len - 1]);
    VEC_FREE(&all->holds);
    pthread_cond_destroy(&all->wake);
    pthread_mutex_destroy(&all->mu);
    free(all);
}

int held_times_open(struct held_times **out, vv_error *err) {
    struct held_times *const all = calloc(1, sizeof *all);
    if (!all) return vv_fail_memory(err);
    pthread_mutex_init(&all->mu, NULL);
    pthread_cond_init(&all->wake, NULL);
    if (thread_start(&all->sweeper, "varve-holds", keep_sweeping, all, err) < 0) {
        destroy(all);
        return vv_error_code(err);
    }
    *out = all;
    return 0;
}

void held_times_close(struct held_times *all) {
    if (!all) return;
    pthread_mutex_lock(&all->mu);
    all->is_closing = true;
    pthread_cond_signal(&all->wake);
    pthread_mutex_unlock(&all->mu);
    pthread_join(all->sweeper, NULL);
    destroy(all);
}

/* ---- Names ---- */

/* Ends a hold that has run out, or that an earlier process with this id has left. */
static struct hold *find_locked(struct held_times *all, struct process process, const char *name) {
    for (size_t i = 0; i < all->holds.len; i++) {
        struct hold *const hold = &all->holds.at[i];
        if (hold->process.pid != process.pid || strcmp(hold->name, name) != 0) continue;
        hold->looked_up_ns = thread_now_ns();
        if (hold->process.start_ticks == process.start_ticks &&
            (hold->opens > 0 || hold->looked_up_ns < hold->ends_ns))
            return hold;
        remove_locked(all, hold);
        break;
    }
    return NULL;
}

int64_t held_times_find(struct held_times *all, struct process process, const char *name) {
    pthread_mutex_lock(&all->mu);
    const struct hold *const hold = find_locked(all, process, name);
    const int64_t time = hold ? hold->time : 0;
    pthread_mutex_unlock(&all->mu);
    return time;
}

/* Returns false if there is no memory. The name then merely moves on. */
static bool add_locked(struct held_times *all, const struct hold_request *request) {
    make_room_locked(all);
    const int64_t now = thread_now_ns();
    const struct hold hold = {.process = request->process,
                              .name = strdup(request->name),
                              .time = request->time,
                              .pin = request->pin,
                              .linger_ns = request->linger_ns,
                              .serial = ++all->last_serial,
                              .ends_ns = now + request->linger_ns,
                              .looked_up_ns = now};
    if (!hold.name || !VEC_PUSH(&all->holds, hold)) {
        free(hold.name);
        return false;
    }
    if (all->holds.len == 1) pthread_cond_signal(&all->wake);
    return true;
}

int64_t held_times_add(struct held_times *all, const struct hold_request *request) {
    pthread_mutex_lock(&all->mu);
    const struct hold *const earlier = find_locked(all, request->process, request->name);
    const int64_t time = earlier ? earlier->time : request->time;
    const bool is_added = !earlier && request->process.pid != 0 && add_locked(all, request);
    pthread_mutex_unlock(&all->mu);
    if (!is_added) varve_unpin(request->pin);
    return time;
}

void held_times_drop(struct held_times *all, struct process process, const char *name,
                     int64_t time) {
    pthread_mutex_lock(&all->mu);
    struct hold *const hold = find_locked(all, process, name);
    if (hold && hold->time == time) remove_locked(all, hold);
    pthread_mutex_unlock(&all->mu);
}

/* ---- Open files ---- */

/* Returns the process of the thread, or 0 if nobody holds the time. Most opens need no /proc. */
static pid_t holder_of(struct held_times *all, pid_t thread, int64_t time) {
    bool is_held = false;
    bool is_main_thread = false;
    pthread_mutex_lock(&all->mu);
    for (size_t i = 0; i < all->holds.len; i++) {
        is_held |= all->holds.at[i].time == time;
        is_main_thread |= all->holds.at[i].process.pid == thread;
    }
    pthread_mutex_unlock(&all->mu);
    if (!is_held) return 0;
    return is_main_thread ? thread : pid_of(thread);
}

/* Several names can have one time, as "yesterday" and "1d-ago" do once that has been thinned. */
static bool is_kept_up_by(const struct hold *hold, struct hold_ref ref) {
    return hold->process.pid == ref.pid && hold->time == ref.time &&
           hold->serial <= ref.last_serial;
}

struct hold_ref held_times_ref(struct held_times *all, pid_t thread, int64_t time) {
    const pid_t pid = all && time != VARVE_PRESENT ? holder_of(all, thread, time) : 0;
    if (pid == 0) return (struct hold_ref){0};
    pthread_mutex_lock(&all->mu);
    const struct hold_ref ref = {all, pid, time, all->last_serial};
    for (size_t i = 0; i < all->holds.len; i++)
        if (is_kept_up_by(&all->holds.at[i], ref)) all->holds.at[i].opens++;
    pthread_mutex_unlock(&all->mu);
    return ref;
}

void held_times_unref(struct hold_ref ref) {
    if (!ref.all) return;
    pthread_mutex_lock(&ref.all->mu);
    for (size_t i = 0; i < ref.all->holds.len; i++) {
        struct hold *const hold = &ref.all->holds.at[i];
        if (is_kept_up_by(hold, ref) && --hold->opens == 0)
            hold->ends_ns = thread_now_ns() + hold->linger_ns;
    }
    pthread_mutex_unlock(&ref.all->mu);
}
