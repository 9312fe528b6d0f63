/* What libFuzzer can be aimed at. A target aborts if the code under test breaks its contract. */
#pragma once

#include "base/slice.h"

typedef void seed_visitor(vv_slice seed);

struct fuzz_target {
    const char *name;
    void (*start)(seed_visitor *add_seed); /* Once, before any input. */
    void (*run)(vv_slice input);
};

extern const struct fuzz_target fuzz_log, fuzz_sorted_file, fuzz_pack, fuzz_manifest;
extern const struct fuzz_target fuzz_time, fuzz_policy, fuzz_wire, fuzz_calls, fuzz_shared;
