/* The store's clock: the system's, except that it never repeats or goes back, and follows a jump
 * forward only once that has lasted. */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "base/env/env.h"

enum {
    CLOCK_MAX_JUMPS = 32
};

/* In 2261. Linux cannot be set so late, and a day can still be added to it. */
#define CLOCK_LATEST (INT64_MAX - 365 * VV_NS_PER_DAY)

/* Returns a time that was just read from the cursor, which goes bad if no clock could have given
 * it. */
static inline int64_t clock_checked(struct cursor *c, int64_t time) {
    if (time < 0 || time > CLOCK_LATEST) c->bad = true;
    return c->bad ? 0 : time;
}

static inline int64_t clock_time_get(struct cursor *c) {
    return clock_checked(c, (int64_t)cursor_u64(c));
}

/* A stretch of readings that the clock skipped without seeing that time pass: the system's clock
 * jumped, or the machine was asleep or off. */
struct jump {
    int64_t end;
    int64_t length;
};

/* What must be stored for the clock to keep its promises across a restart. */
struct clock_state {
    int64_t lower_bound; /* Every later reading is greater. */
    int64_t offset;      /* Added to the system's clock since that stepped back by over a day. */
    /* The reading from which the offset holds. Without an offset, the reading at which a jump
     * forward was first seen that is not being followed yet, or 0. */
    int64_t offset_since;
    struct clock_sample { /* The last reading, beside a clock that cannot jump. */
        int64_t time;
        int64_t steady;
        uint64_t boot; /* The boot's id, plus the milliseconds that it had spent asleep. */
    } sample;
    uint32_t jump_count;
    struct jump jumps[CLOCK_MAX_JUMPS]; /* Oldest first. */
};

void clock_state_put(struct buf *out, const struct clock_state *state);
struct clock_state clock_state_get(struct cursor *c);

struct clock { /* Any thread may read it. */
    struct env *env;
    uint64_t boot;
    uint64_t rewinds; /* In a cluster: only clocks that agree on this may raise each other. */
    pthread_mutex_t mu;
    struct clock_state state;
    int64_t steady_at_lower_bound;
    int64_t crept_ns; /* Steps forward that were each too small for a jump, since the last one. */
    bool has_ticked;
    bool is_ahead;
};

void clock_init(struct clock *c, struct env *env, struct clock_state stored);
void clock_destroy(struct clock *c);

/* Nanoseconds since 1970: positive, and greater than every earlier reading. */
int64_t clock_tick(struct clock *c);

/* The latest reading after which at least this much time has been seen to pass. May be below 0. */
int64_t clock_aged(struct clock *c, int64_t age);

/* The converse: how much time has been seen to pass since a reading. Never below 0. */
int64_t clock_age_of(struct clock *c, int64_t time);

/* See varve_time_ago and varve_time_of_system. */
int64_t clock_ago(struct clock *c, int64_t duration);
int64_t clock_of_system(struct clock *c, int64_t system_ns);

/* How far it is ahead of the system's clock. Takes no reading. */
int64_t clock_lead(struct clock *c);

/* Whether its last reading held back from a jump forward of the system's clock. */
bool clock_is_holding_back(struct clock *c);

/* Takes in a reading from before a restart, or from another process of a cluster. */
void clock_raise(struct clock *c, int64_t lower_bound);
struct clock_state clock_save(struct clock *c);
