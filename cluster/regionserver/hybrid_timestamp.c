#include "cluster/regionserver/hybrid_timestamp.h"

#include <inttypes.h>

#include "cluster/time_vote.h"

Wire__HybridTimestamp hybrid_timestamp_now(struct clock *clock) {
    Wire__HybridTimestamp timestamp = WIRE__HYBRID_TIMESTAMP__INIT;
    timestamp.store = clock_tick(clock);
    timestamp.wall = clock->env->ops->wall_ns(clock->env);
    timestamp.rewinds = clock->rewinds;
    return timestamp;
}

int hybrid_timestamp_observe(struct clock *clock, const Wire__HybridTimestamp *timestamp,
                             vv_error *err) {
    if (!timestamp || timestamp->store <= 0 || timestamp->store > CLOCK_LATEST)
        return vv_fail(err, -EPROTO, "a message lacks its sender's time");
    if (timestamp->rewinds != clock->rewinds) return hybrid_timestamp_refuse_rewound(err);
    const int64_t lead = timestamp->store - clock_tick(clock);
    /* If every machine's clock has jumped at once, a process that starts afterwards sees no jump
     * and follows it. So refuse also while this clock is still waiting to see whether the jump
     * lasts. */
    if (lead > TIME_VOTE_TOLERANCE_NS &&
        (clock_is_holding_back(clock) || !time_vote_has_reached(timestamp->wall))) {
        return vv_fail(err, -ETIME,
                       "the clocks of two machines differ by %" PRId64 " s; set them by NTP",
                       lead / VV_NS_PER_S);
    }
    clock_raise(clock, timestamp->store);
    time_vote_cast(VOTER_PEER, timestamp->wall);
    return 0;
}

int hybrid_timestamp_refuse_rewound(vv_error *err) {
    return vv_fail(err, -ETIME, "the store's clock has been rewound; open or mount it again");
}
