#include "cluster/time_vote.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/env/clock.h"
#include "base/env/system.h"
#include "base/log.h"

/* Each voter's time minus our steady clock, so that a vote advances by itself. 0 if none is cast.
 */
static _Atomic int64_t boot_times[VOTER_COUNT];
static atomic_bool is_in_dispute;

static int64_t time_of(enum time_voter voter, int64_t otherwise) {
    const int64_t boot_time = boot_times[voter];
    return boot_time ? boot_time + env_system_steady_ns(NULL) : otherwise;
}

static void log_dispute(int64_t lead_ns) {
    const bool disputes = llabs(lead_ns) > TIME_VOTE_TOLERANCE_NS;
    if (atomic_exchange(&is_in_dispute, disputes) || !disputes) return;
    vv_log(VV_LOG_WARNING, "this machine's clock is %lld s %s ZooKeeper's; set both by NTP",
           llabs(lead_ns) / VV_NS_PER_S, lead_ns > 0 ? "ahead of" : "behind");
}

void time_vote_cast(enum time_voter voter, int64_t wall_ns) {
    if (wall_ns <= 0 || wall_ns > CLOCK_LATEST) return;
    boot_times[voter] = wall_ns - env_system_steady_ns(NULL);
    if (voter == VOTER_ZOOKEEPER) log_dispute(env_system_wall_ns(NULL) - wall_ns);
}

int64_t time_vote_wall_ns(struct env *env) {
    const int64_t own = env_system_wall_ns(env);
    const int64_t zookeeper = time_of(VOTER_ZOOKEEPER, own);
    if (llabs(own - zookeeper) <= TIME_VOTE_TOLERANCE_NS) return own;
    const int64_t earlier = VV_MIN(own, zookeeper);
    const int64_t later = VV_MAX(own, zookeeper);
    const int64_t peer = time_of(VOTER_PEER, earlier);
    const int64_t median = VV_MIN(VV_MAX(peer, earlier), later);
    /* A peer's vote is late by the time that its message took, so a real clock stands in for it. */
    if (median - earlier <= TIME_VOTE_TOLERANCE_NS) return earlier;
    return later - median <= TIME_VOTE_TOLERANCE_NS ? later : median;
}

bool time_vote_has_reached(int64_t wall_ns) {
    const int64_t own = env_system_wall_ns(NULL);
    const int64_t zookeeper = time_of(VOTER_ZOOKEEPER, own);
    return wall_ns <= VV_MAX(own, zookeeper) + TIME_VOTE_TOLERANCE_NS;
}
