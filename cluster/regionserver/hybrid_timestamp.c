#include "cluster/regionserver/hybrid_timestamp.h"

#include <inttypes.h>

#include "cluster/time_vote.h"

Wire__HybridTimestamp stamp_of(struct clock *clock) {
    Wire__HybridTimestamp stamp = WIRE__HYBRID_TIMESTAMP__INIT;
    stamp.store = clock_tick(clock);
    stamp.wall = clock->env->ops->wall_ns(clock->env);
    stamp.rewinds = clock->rewinds;
    return stamp;
}

int hybrid_timestamp_observe(struct clock *clock, const Wire__HybridTimestamp *stamp,
                             vv_error *err) {
    if (!stamp || stamp->store <= 0 || stamp->store > CLOCK_LATEST)
        return vv_fail(err, -EPROTO, "a message lacks its sender's time");
    if (stamp->rewinds != clock->rewinds) return hybrid_timestamp_refuse_rewound(err);
    const int64_t lead = stamp->store - clock_tick(clock);
    /* The first is for a jump of every clock at once, which a process that starts cannot see. */
    if (lead > TIME_VOTE_TOLERANCE_NS &&
        (clock_is_holding_back(clock) || !time_vote_has_reached(stamp->wall))) {
        return vv_fail(err, -ETIME,
                       "the clocks of two machines differ by %" PRId64 " s; set them by NTP",
                       lead / VV_NS_PER_S);
    }
    clock_raise(clock, stamp->store);
    time_vote_cast(VOTER_PEER, stamp->wall);
    return 0;
}

int hybrid_timestamp_refuse_rewound(vv_error *err) {
    return vv_fail(err, -ETIME, "the store's clock has been rewound; open or mount it again");
}
