/* A hybrid logical clock across the cluster: every message carries its sender's time, and the
 * receiver moves its own clock past that. So whatever follows from a commit has a later time, on
 * whichever machine it happens. */
#pragma once

#include "base/env/clock.h"
#include "rpc/calls.pb-c.h"

Wire__HybridTimestamp hybrid_timestamp_now(struct clock *clock);

/* Raises the clock past the timestamp. Gives -ETIME instead if the sender is seconds ahead and no
 * other clock agrees with it, or if the store's clock has been rewound since one of the two opened
 * the store: all other nodes would follow, and stay ahead. A NULL timestamp is -EPROTO. */
int hybrid_timestamp_observe(struct clock *clock, const Wire__HybridTimestamp *timestamp,
                             vv_error *err);

int hybrid_timestamp_refuse_rewound(vv_error *err);
