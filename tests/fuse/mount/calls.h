/* The system calls that twins.h chooses from. */
#pragma once

#include <sys/types.h>

#include "tests/support/files.h"

enum {
    CALL_SLOTS = 4,
    CALL_MAX_BYTES = 300 << 10,
};

/* Where calls are made. */
struct call_site {
    int root;
    int slots[CALL_SLOTS]; /* Open files, or -1. */
};

/* Each call takes those that it needs. */
struct call_arguments {
    struct path path;
    struct path other;
    uint32_t slot;
    uint32_t choice; /* A random number, for flags, modes, owners and times. */
    off_t offset;
    vv_slice bytes;
};

enum call_target {
    CALL_ON_ANYTHING,
    CALL_ON_NOTHING, /* A name that is free. */
    CALL_ON_FILE,
    CALL_ON_DIRECTORY,
    CALL_ON_EXISTING,
};

struct call {
    const char *name;
    /* Returns -1 and sets errno, or else a number that sums up what the call found. */
    int64_t (*run)(struct call_site *site, const struct call_arguments *a);
    uint32_t weight;
    enum call_target path; /* What the two paths should mostly name. */
    enum call_target other;
};

extern const struct call calls[];
extern const size_t call_count;
