/* The time of day for a process of a cluster. A clock that runs ahead does lasting harm, so no one
 * clock is believed: this machine's counts only while ZooKeeper's or a peer's agrees with it. The
 * votes are global to the process. Any thread may call anything. */
#pragma once

#include "base/env/env.h"

#define TIME_VOTE_TOLERANCE_NS (5 * VV_NS_PER_S) /* Clocks that are closer than this agree. */

enum time_voter {
    VOTER_ZOOKEEPER,
    VOTER_PEER, /* The last process of varve that was heard from. */
    VOTER_COUNT,
};

/* Takes in what another clock has just shown. */
void time_vote_cast(enum time_voter voter, int64_t wall_ns);

/* The median of the three clocks; or, until a peer has been heard, the earlier of the two. For
 * env_ops.wall_ns. `env` may be NULL. */
int64_t time_vote_wall_ns(struct env *env);

/* Whether this machine's clock or ZooKeeper's has reached that time, within the tolerance. */
bool time_vote_has_reached(int64_t wall_ns);
