/* An actor is who made a change: a user, a program, the programs above it, and a run. Each thread
 * has a current actor, which the filesystem records with every change that the thread makes. */
#pragma once

#include <sys/types.h>

#include "base/slice.h"

enum {
    ACTOR_UNKNOWN = 0, /* As a number: older history, and what the filesystem does by itself. */
    ACTOR_PROGRAMS_BYTES = 512,
    RUN_MAX_DEPTH = 32, /* Of runs within runs. */
};

struct actor {
    uint32_t uid;
    uint32_t run; /* The innermost, or 0. */
    /* Bit 0 is set if that run's command had exited, bit 1 if that of the run around it had, and so
     * on. Only an actor that has been read from the store has this. */
    uint32_t exited;
    uint32_t programs_len;
    uint64_t programs_hash;
    /* The program, and then those above it, nearest first. Each name comes once, and a NUL ends it.
     * There are none if the program is unknown. */
    char programs[ACTOR_PROGRAMS_BYTES];
};

/* Without the unused part of `programs`, which may be uninitialized. */
static inline size_t actor_size(const struct actor *actor) {
    return offsetof(struct actor, programs) + actor->programs_len;
}

static inline void actor_copy(struct actor *to, const struct actor *from) {
    memmove(to, from, actor_size(from));
}

static inline void actor_clear_programs(struct actor *actor) {
    actor->programs_len = 0;
    actor->programs_hash = 0;
}

/* Adds a program above the others. Does nothing if it is there already, or does not fit. */
void actor_add_program(struct actor *actor, const char *name);

/* The same for each of another actor's programs. */
void actor_add_programs_of(struct actor *actor, const struct actor *above);

/* Returns the program after `name`, or with NULL the first. Returns NULL after the last. */
const char *actor_next_program(const struct actor *actor, const char *name);

static inline const char *actor_program(const struct actor *actor) {
    return actor_next_program(actor, NULL);
}

bool actor_has_program(const struct actor *actor, const char *name);

/* Differs between actors, but for `exited`, and is 0 only for NULL. */
static inline uint64_t actor_fingerprint(const struct actor *actor) {
    if (!actor) return 0;
    const uint64_t who = (uint64_t)actor->uid << 32 | actor->run;
    const uint64_t hash = actor->programs_hash ^ who * UINT64_C(0x9e3779b97f4a7c15);
    return hash ? hash : 1;
}

/* Copies the actor. NULL, which a thread starts with, stands for an unknown one. */
void actor_set_current(const struct actor *actor);
const struct actor *actor_current(void);
