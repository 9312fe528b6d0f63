/* Tells from /proc when the processes of a simulation have nothing left to do. The clock moves only
 * then, so work takes no simulated time, however slow or busy the host is. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/cluster/memory/engines.h"

/* The files stay open, since a simulation looks at each of them some 100,000 times. */
static struct watched {
    DIR *tasks;
    clockid_t cpu_clock;
    VEC(int) threads; /* Their stat files. */
} watched[WORLD_MAX_PROCESSES];

static void close_threads(struct watched *w) {
    while (w->threads.len > 0) close(w->threads.at[--w->threads.len]);
}

static void open_threads(struct watched *w) {
    close_threads(w);
    rewinddir(w->tasks);
    for (const struct dirent *task; (task = readdir(w->tasks));) {
        char path[sizeof task->d_name + sizeof "/stat"];
        (void)snprintf(path, sizeof path, "%s/stat", task->d_name);
        const int fd = *path == '.' ? -1 : openat(dirfd(w->tasks), path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0) VV_ASSERT(VEC_PUSH(&w->threads, fd));
    }
}

/* Returns the processor time that the process has used, or 0 after freeing its slot. */
static int64_t look_at(struct process *p, struct watched *w) {
    const pid_t pid = p->pid;
    if (pid == 0) return 0;
    if (!w->tasks && clock_getcpuclockid(pid, &w->cpu_clock) == 0) {
        char path[sizeof "/proc/2147483647/task"];
        (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
        w->tasks = opendir(path);
    }
    struct timespec used;
    if (w->tasks && clock_gettime(w->cpu_clock, &used) == 0)
        return used.tv_sec * VV_NS_PER_S + used.tv_nsec;
    close_threads(w);
    if (w->tasks) closedir(w->tasks);
    w->tasks = NULL;
    p->cut = 0;
    p->uses_mount = false;
    p->wall_offset_ns = 0;
    p->stopped_at_ns = 0;
    p->trap_countdown = 0;
    p->pid = 0;
    return 0;
}

static int64_t sum_processor_time(struct world *w) {
    int64_t sum = 0;
    for (size_t i = 0; i < WORLD_MAX_PROCESSES; i++) sum += look_at(&w->processes[i], &watched[i]);
    return sum;
}

static bool is_idle(const struct process *p, struct watched *w) {
    struct stat tasks;
    if (fstat(dirfd(w->tasks), &tasks) < 0) return false;
    if (tasks.st_nlink != w->threads.len + 2) open_threads(w);
    for (size_t i = 0; i < w->threads.len; i++) {
        char line[64] = "";
        const bool exists = pread(w->threads.at[i], line, sizeof line - 1, 0) > 0;
        const char *const name_end = exists ? strrchr(line, ')') : NULL;
        if (!name_end) close_threads(w);
        /* Running, stopped by LeakSanitizer, or waiting for the disk. */
        if (!name_end || strchr(p->uses_mount ? "Rt" : "RtD", name_end[2])) return false;
    }
    return true;
}

/* A thread might wake one that has been looked at, and be asleep by its own turn. But then it has
 * used the processor meanwhile. */
bool world_is_idle(struct world *w) {
    static size_t busy; /* Whoever was busy last time probably still is. */
    if (watched[busy].tasks && look_at(&w->processes[busy], &watched[busy]) > 0 &&
        !is_idle(&w->processes[busy], &watched[busy]))
        return false;
    const int64_t before = sum_processor_time(w);
    for (size_t i = 0; i < WORLD_MAX_PROCESSES; i++) {
        if (!watched[i].tasks || is_idle(&w->processes[i], &watched[i])) continue;
        busy = i;
        return false;
    }
    return sum_processor_time(w) == before;
}
