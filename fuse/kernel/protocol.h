/* The parts of the kernel's protocol that libfuse 3.14, or the <linux/fuse.h> of its time, lacks.
 * They are served in one way whichever libfuse is installed; see dispatch_request. */
#pragma once

#include <linux/fuse.h>
#include <sys/stat.h>

enum {
    OPCODE_SYNCFS = 50,
    OPCODE_TMPFILE = 51, /* Its body and its reply are those of CREATE. */
    OPCODE_STATX = 52,   /* Its body begins with that of GETATTR. */
};

struct statx_reply {
    uint64_t valid_seconds;
    uint32_t valid_ns;
    uint32_t flags;
    uint64_t spare[2];
    struct statx attributes; /* The protocol copies its layout. */
};

_Static_assert(sizeof(struct statx_reply) == 288, "as the kernel's fuse_statx_out");

/* Set by dispatch.c: what the kernel sent, for the request that this thread is serving. */
extern _Thread_local uint32_t opcode_of_request;
