/* Moves the system's clock for the programs that a test starts, counts and stalls their syncs, and
 * stands in for their name server, through a preloaded library (shim_preload.c) and a file that
 * both sides map. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SHIM_VARIABLE "VARVE_SHIM"
#define SHIM_HOST "shim.test" /* It answers for this name, which no name server is asked about. */

struct shim {
    _Atomic int64_t clock_offset_s;
    _Atomic int64_t uptime_offset_s; /* Unless this moves along, the store sees a jump. */
    _Atomic int64_t asleep_s;        /* If this does instead, it sees a suspend. */
    _Atomic uint64_t syncs;
    atomic_bool stalls_syncs;         /* None returns while it is set. */
    _Atomic uint32_t host_address;    /* SHIM_HOST's, in the host's byte order. */
    _Atomic uint32_t lookup_delay_ms; /* Before that is given. */
    _Atomic uint64_t slow_lookups;    /* That have ended. */
};

struct mount_rig;

struct shim *shim_start(const struct mount_rig *rig);
void shim_pass_time(struct shim *shim, int64_t seconds); /* With the machine awake. */
void shim_spare_later_processes(void);                   /* Those that are running keep it. */
void shim_stop(struct shim *shim);
