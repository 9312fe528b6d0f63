/* For work of unknown size: a thread shows on a terminal how long it has taken, whenever nothing
 * else has been printed for a while. Print only between ticker_pause and ticker_resume. */
#ifndef VARVE_TOOLS_COMMON_SPINNER_H
#define VARVE_TOOLS_COMMON_SPINNER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct ticker {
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

void ticker_start(struct ticker *t, const char *activity);
void ticker_count(struct ticker *t, uint64_t paths); /* How many are done, if that is known. */
void ticker_pause(struct ticker *t);
void ticker_resume(struct ticker *t);
void ticker_end(struct ticker *t);

#endif
