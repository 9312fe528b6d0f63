/* What follows from a store's status, and all of it in Prometheus's text format. */
#ifndef VARVE_TOOLS_ADMIN_METRICS_H
#define VARVE_TOOLS_ADMIN_METRICS_H

#include "rpc/framing.h"

/* Each is 1 while there is nothing to divide. */
double metrics_compression(const Wire__Statistics *s);
double metrics_deduplication(const Wire__Statistics *s);

uint64_t metrics_stored_bytes(const Wire__Status *s);
uint64_t metrics_max_bytes(const Wire__Status *s); /* Of the policy; or 0. */
bool metrics_is_over_max(const Wire__Status *s);

uint64_t metrics_requests(const Wire__Latency *latency);

/* A time within which this many in a hundred were served, or 0 if that is beyond every bound. */
uint64_t metrics_percentile_us(const Wire__Latency *latency, unsigned percent);

int metrics_print_prometheus(const Wire__Status *status, vv_error *err);

#endif
