/* One line on standard error that shows how far some work has come. A thread draws it, on a
 * terminal only. One thread makes the calls, and prints only between progress_pause and
 * progress_resume. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct amount {
    uint64_t items;
    uint64_t bytes;
};

/* One that is zeroed and never started takes every call, and shows nothing. */
struct progress {
    const char *activity;
    const char *noun; /* NULL for work of unknown size. */
    struct amount total;
    int64_t started_ns;
    struct amount done; /* The caller may read it. It leaves out the item in progress. */
    _Atomic uint64_t shown_items, shown_bytes;
    bool is_running;
    pthread_t thread;

    pthread_mutex_t mu; /* Guards the rest, and the terminal. */
    pthread_cond_t changed;
    bool has_ended;
    bool is_on_screen;
    int64_t next_ns;
};

/* For work of unknown size. Shows the time taken, and any count of paths from progress_set, once
 * nothing else has been printed for a second. */
void progress_start(struct progress *p, const char *activity);

/* Shows at once a count of items, which `noun` names, as in "files". `total` is zero if unknown. */
void progress_start_counting(struct progress *p, const char *activity, const char *noun,
                             struct amount total);
void progress_set(struct progress *p, uint64_t items, uint64_t bytes); /* All that is done. */
void progress_within_item(struct progress *p, uint64_t more_bytes);
void progress_finish_item(struct progress *p, uint64_t bytes); /* All of that item's bytes. */

void progress_pause(struct progress *p);
void progress_resume(struct progress *p);
void progress_end(struct progress *p); /* Clears the line, and ends the thread. */
