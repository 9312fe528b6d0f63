/* How long requests take to serve, by their kind. Start it zeroed. Any thread may call anything. */
#pragma once

#include <stdint.h>

enum request_kind {
    REQUEST_OTHER,
    REQUEST_LOOKUP,
    REQUEST_GETATTR,
    REQUEST_SETATTR,
    REQUEST_XATTR,
    REQUEST_READDIR,
    REQUEST_CREATE,
    REQUEST_REMOVE,
    REQUEST_RENAME,
    REQUEST_OPEN,
    REQUEST_READ,
    REQUEST_WRITE,
    REQUEST_CLOSE,
    REQUEST_FSYNC,
    REQUEST_KINDS,
};

enum {
    /* Bucket N counts the requests that took over 2^(N-1) and up to 2^N microseconds. The first has
     * no lower bound, and the last no upper one. */
    LATENCY_BUCKETS = 24
};

struct latency {
    _Atomic uint64_t counts[LATENCY_BUCKETS];
    _Atomic uint64_t total_ns;
};

struct latencies {
    struct latency of[REQUEST_KINDS];
};

enum request_kind request_kind_of(const void *request); /* As the kernel sent it. */
const char *request_kind_name(enum request_kind kind);

void latency_add(struct latency *latency, uint64_t ns);
