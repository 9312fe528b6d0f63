/* Keeps a cluster's clocks in step: every message carries its sender's, which the receiver's then
 * passes. So whatever follows from a commit has a later time, wherever it happens. */
#ifndef VARVE_CLUSTER_REGIONSERVER_HYBRID_TIMESTAMP_H
#define VARVE_CLUSTER_REGIONSERVER_HYBRID_TIMESTAMP_H

#include "base/env/clock.h"
#include "rpc/calls.pb-c.h"

Wire__HybridTimestamp hybrid_timestamp_now(struct clock *clock);

/* -ETIME, and nothing is taken in, if the sender is seconds ahead and no other clock bears it out,
 * or if the store's clock has been rewound since one of the two opened it. The whole store would
 * follow it, and stay ahead. `stamp` may be NULL, which is refused. */
int hybrid_timestamp_observe(struct clock *clock, const Wire__HybridTimestamp *timestamp,
                             vv_error *err);

int hybrid_timestamp_refuse_rewound(vv_error *err);

#endif
