/* What the in-memory engines share with every process of a test, through a mapped file: the
 * simulated clock, and the faults that the test has arranged for each process. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/macros.h"

#define WORLD_VARIABLE "MEMORY_ENGINES" /* Names the folder that has the next two. */
#define WORLD_FILE "world"
#define WORLD_SOCKET "socket"
#define WORLD_TICK_NS (200 * VV_NS_PER_MS)

enum {
    WORLD_MAX_PROCESSES = 64
};

/* What a process talks to. Several make a mask. */
enum network {
    TO_CEPH = 1,
    TO_ZOOKEEPER = 2,
    TO_PEERS = 4,
    TO_ALL = 7,
};

enum trap_effect {
    TRAP_KILL,
    TRAP_FREEZE,
    TRAP_CUT,        /* From the networks in `cuts`. */
    TRAP_LOSE_REPLY, /* The request has taken effect, but its sender gets an error. */
};

/* A fault that a process inflicts on itself in the middle of its work. */
struct trap {
    enum trap_effect effect;
    unsigned networks; /* It counts the process's messages on these. */
    unsigned cuts;
};

struct process {
    _Atomic pid_t pid;    /* 0 while the slot is free. */
    _Atomic unsigned cut; /* Messages on these networks wait until the cut is healed. */
    _Atomic int64_t wall_offset_ns;
    _Atomic int64_t stopped_at_ns; /* Unless 0, the clocks that it judges its lease by show this. */
    _Atomic bool uses_mount; /* It may wait in the kernel for a process that waits for the clock. */
    struct trap trap;
    _Atomic int trap_countdown; /* Whoever takes it from above 0 to 0 springs the trap. */
};

struct world {
    bool is_simulated;
    int64_t wall_at_zero_ns;
    _Atomic int64_t now_ns;
    _Atomic uint32_t ticks; /* A futex. */
    _Atomic int64_t zookeeper_offset_ns;
    struct process processes[WORLD_MAX_PROCESSES];
};

/* NULL unless it is a process of a simulation that has been forked and has not been reaped. */
static inline struct process *world_find(struct world *w, pid_t pid) {
    for (struct process *p = w->processes; p < w->processes + WORLD_MAX_PROCESSES; p++)
        if (p->pid == pid) return p;
    return NULL;
}

/* Once the process exists, the clock stands still whenever it has work to do. */
static inline bool world_add(struct world *w, pid_t pid) {
    for (struct process *p = w->processes; p < w->processes + WORLD_MAX_PROCESSES; p++)
        if (atomic_compare_exchange_strong(&p->pid, &(pid_t){0}, pid)) return true;
    return false;
}

/* The rest is in simulation.c, for the processes under test. */

extern struct world *world; /* Mapped before main. */

/* Counts a message toward this process's trap, and springs that if it is due. Returns whether the
 * reply is to be lost, which happens only if `can_lose`. */
bool world_pass_trap(enum network network, bool can_lose);

/* Whether this process is cut off from that network. */
bool world_is_cut(enum network network);

/* ThreadSanitizer ignores what the thread does between these two. Otherwise this folder's mutexes
 * and sockets would order nearly all threads, and so hide the races between them. */
void world_hide(void);
void world_unhide(void);
