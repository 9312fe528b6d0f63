/* Moves the system's clock for the programs that a test starts, and counts their syncs, through a
 * preloaded library (shim_preload.c) and a file that both sides map. */
#ifndef VARVE_TESTS_VIEWS_SHIM_H
#define VARVE_TESTS_VIEWS_SHIM_H

#include <stdatomic.h>
#include <stdint.h>

#define SHIM_VARIABLE "VARVE_SHIM"

struct shim {
    _Atomic int64_t clock_offset_s;
    _Atomic int64_t uptime_offset_s; /* Unless this moves along, the store sees a jump. */
    _Atomic int64_t asleep_s;        /* If this does instead, it sees a suspend. */
    _Atomic uint64_t syncs;
    atomic_bool stalls_syncs; /* None returns while it is set. */
};

struct mount_rig;

struct shim *shim_start(const struct mount_rig *rig);
void shim_pass_time(struct shim *shim, int64_t seconds); /* With the machine awake. */
void shim_stop(struct shim *shim);

#endif
