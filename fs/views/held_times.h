/* Holds a relative name, such as "10m-ago", at one instant for each process. Otherwise each file
 * that `cp -r` reached would be from another moment.
 *
 * A hold lasts while the process has anything of that instant open, and for a set time more. It
 * keeps the instant from being thinned. Looking the name up does not prolong it, or a program that
 * polls with stat would never see a newer time. Any thread may call anything. */
#pragma once

#include "fs/core/fs.h"

enum {
    HELD_TIMES_MAX_IDLE = 4096 /* Beyond it, the hold that would end first ends early. */
};

struct held_times;

int held_times_open(struct held_times **out, vv_error *err);
void held_times_close(struct held_times *all); /* Accepts NULL. */

/* Process ids are reused, so it takes the start time as well to tell two processes apart. */
struct process {
    pid_t pid; /* 0 if it is outside our pid namespace. It could then be any, and holds nothing. */
    uint64_t start_ticks;
};

/* The process that a thread belongs to; the thread itself if /proc does not say. */
struct process held_times_process_of(pid_t thread);

/* Returns the time that the name has for the process, or 0. */
int64_t held_times_find(struct held_times *all, struct process process, const char *name);

struct hold_request {
    struct process process;
    const char *name;
    int64_t time;
    struct varve_pin *pin; /* Of that time. It is taken over, whatever the outcome. */
    int64_t linger_ns;     /* How long the hold outlasts its start, and each last close. */
};

/* Returns the time that the name now has, which is another if a second thread was first. */
int64_t held_times_add(struct held_times *all, const struct hold_request *request);

/* Lets the name move on at once, if it still has that time. */
void held_times_drop(struct held_times *all, struct process process, const char *name,
                     int64_t time);

/* The holds that one open file or directory keeps up. Zeroed, it stands for none. */
struct hold_ref {
    struct held_times *all;
    pid_t pid;
    int64_t time;
    uint64_t last_serial; /* Holds that began after the open do not count it. */
};

/* For a thread that opens something of that time, and for its release. `all` may be NULL. */
struct hold_ref held_times_ref(struct held_times *all, pid_t thread, int64_t time);
void held_times_unref(struct hold_ref ref);

/* Unpins the times of holds that have run out, or whose process has exited. A thread does so every
 * second while there are any, so this is only for a caller that cannot wait. */
void held_times_sweep(struct held_times *all);
