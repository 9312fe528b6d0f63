/* For work of unknown size: a thread shows on a terminal how long it has taken, whenever nothing
 * else has been printed for a while. Print only between spinner_pause and spinner_resume. */
#ifndef VARVE_TOOLS_COMMON_SPINNER_H
#define VARVE_TOOLS_COMMON_SPINNER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct spinner {
    const char *activity;
    int64_t started_ns;
    bool is_running;
    pthread_t thread;

    pthread_mutex_t mu; /* Guards the rest, and the terminal. */
    pthread_cond_t ended;
    uint64_t paths;
    bool has_ended;
    bool is_on_screen;
    int64_t next_ns;
};

void spinner_start(struct spinner *t, const char *activity);
void spinner_count(struct spinner *t, uint64_t paths); /* How many are done, if that is known. */
void spinner_pause(struct spinner *t);
void spinner_resume(struct spinner *t);
void spinner_end(struct spinner *t);

#endif
