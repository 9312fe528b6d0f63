#include "fs/core/command_lines.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "fs/core/proc_files.h"

#define PATIENCE_NS (500 * VV_NS_PER_MS)

enum {
    MAX_READERS = 32 /* As many as may be serving requests. They are started as needed. */
};

enum reader_state {
    READER_IDLE,
    READER_BUSY,
    READER_DONE,
    READER_ABANDONED, /* Busy, with nobody waiting for the result. */
    READER_STOPPING,
};

struct reader {
    struct command_lines *lines;
    pthread_t thread;
    pthread_cond_t changed;
    enum reader_state state;
    pid_t pid;
    size_t len;
    char *line; /* On its thread's stack, so that an unused reader costs no memory. */
};

struct command_lines {
    pthread_mutex_t mu;
    size_t count;
    struct reader readers[MAX_READERS];
};

static size_t read_now(pid_t pid, char out[static COMMAND_LINE_BYTES]) {
    const int fd = process_open_file(pid, "cmdline");
    if (fd < 0) return 0;
    const ssize_t len = read(fd, out, COMMAND_LINE_BYTES);
    close(fd);
    return (size_t)VV_MAX(len, 0);
}

static void *keep_reading(void *argument) {
    struct reader *const r = argument;
    char line[COMMAND_LINE_BYTES];
    scheduler_hint_set(SCHEDULER_HINT_LATENCY);
    pthread_mutex_lock(&r->lines->mu);
    r->line = line;
    while (r->state != READER_STOPPING) {
        if (r->state != READER_BUSY && r->state != READER_ABANDONED) {
            pthread_cond_wait(&r->changed, &r->lines->mu);
            continue;
        }
        pthread_mutex_unlock(&r->lines->mu);
        r->len = read_now(r->pid, r->line);
        pthread_mutex_lock(&r->lines->mu);
        if (r->state != READER_STOPPING)
            r->state = r->state == READER_BUSY ? READER_DONE : READER_IDLE;
        pthread_cond_broadcast(&r->changed);
    }
    r->line = NULL;
    pthread_mutex_unlock(&r->lines->mu);
    return NULL;
}

struct command_lines *command_lines_new(void) {
    struct command_lines *const lines = calloc(1, sizeof *lines);
    if (lines) pthread_mutex_init(&lines->mu, NULL);
    return lines;
}

void command_lines_free(struct command_lines *lines) {
    for (struct reader *r = lines->readers; r < lines->readers + lines->count; r++) {
        pthread_mutex_lock(&lines->mu);
        r->state = READER_STOPPING;
        pthread_cond_broadcast(&r->changed);
        pthread_mutex_unlock(&lines->mu);
        pthread_join(r->thread, NULL);
        pthread_cond_destroy(&r->changed);
    }
    pthread_mutex_destroy(&lines->mu);
    free(lines);
}

/* NULL if none is free, or one is still stuck on this process. */
static struct reader *take_reader_locked(struct command_lines *lines, pid_t pid) {
    struct reader *idle = NULL;
    for (struct reader *r = lines->readers; r < lines->readers + lines->count; r++) {
        if (r->state == READER_ABANDONED && r->pid == pid) return NULL;
        if (r->state == READER_IDLE && !idle) idle = r;
    }
    if (idle || lines->count == MAX_READERS) return idle;
    struct reader *const r = &lines->readers[lines->count];
    r->lines = lines;
    pthread_cond_init(&r->changed, NULL);
    vv_error ignored;
    if (thread_start(&r->thread, "varve-proc", keep_reading, r, &ignored) < 0) {
        pthread_cond_destroy(&r->changed);
        return NULL;
    }
    lines->count++;
    return r;
}

size_t command_lines_read(struct command_lines *lines, pid_t pid,
                          char out[static COMMAND_LINE_BYTES]) {
    size_t len = 0;
    pthread_mutex_lock(&lines->mu);
    struct reader *const r = take_reader_locked(lines, pid);
    if (r) {
        r->pid = pid;
        r->state = READER_BUSY;
        pthread_cond_broadcast(&r->changed);
        const int64_t deadline_ns = thread_now_ns() + PATIENCE_NS;
        while (r->state == READER_BUSY && thread_wait_until(&r->changed, &lines->mu, deadline_ns))
            continue;
        if (r->state == READER_DONE) len = r->len;
        if (len > 0) memcpy(out, r->line, len);
        r->state = r->state == READER_DONE ? READER_IDLE : READER_ABANDONED;
    }
    pthread_mutex_unlock(&lines->mu);
    return len;
}
