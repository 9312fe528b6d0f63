/* Time names and policies. Whatever is accepted must survive being spelled and read again. */
#include <stdlib.h>
#include <time.h>

#include "fs/views/time_text.h"
#include "tests/fuzz/target.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

static char *text_of(vv_slice input) {
    char *const text = test_alloc(input.len + 1);
    if (input.len > 0) memcpy(text, input.ptr, input.len);
    return text;
}

static void start_time(seed_visitor *add_seed) {
    static const char *const seeds[] = {"2023-11-14T22-13-20.123456789Z",
                                        "2023-03-26T02:30",
                                        "2023-10-29 02:30:00+02:00",
                                        "2262-04-11",
                                        "@1700000000.5",
                                        "yesterday",
                                        "now",
                                        "10m-ago",
                                        "1d12h-ago",
                                        "half an hour ago",
                                        "1.5 days, 2 min ago",
                                        "last monday 5 p.m.",
                                        "noon on 29th of Feb",
                                        "Yesterday\u00a017:00 CET",
                                        "Sun Oct 29 02:30:00 CEST 2023",
                                        "Tue, 14 Nov 2023 22:13:20 +0000 (UTC)",
                                        "03/14/2023 1:05pm",
                                        "20230326T0230+01"};
    VV_ASSERT(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1) == 0);
    tzset();
    for (size_t i = 0; i < VV_COUNT(seeds); i++) add_seed(slice_of_string(seeds[i]));
}

static void run_time(vv_slice input) {
    char *const text = text_of(input);
    struct parsed_time time;
    const int is_time = time_parse(text, MEM_ENV_START_NS, &time, &test_error);
    VV_ASSERT(is_time >= 0 || is_time == -EINVAL || is_time == -ERANGE);
    /* Otherwise it could be neither a time nor a name. */
    VV_ASSERT(is_time != 0 || input.len > VARVE_MAX_NAME || !time_is_reserved(text));
    free(text);
    if (is_time <= 0) return;
    VV_ASSERT(time.ns > 0);
    VV_ASSERT(time.kind != TIME_RELATIVE || time.ns <= MEM_ENV_START_NS);
    char spelled[TIME_TEXT_SIZE];
    struct parsed_time again;
    time_format(time.ns, spelled);
    VV_ASSERT(time_parse(spelled, MEM_ENV_START_NS, &again, &test_error) == 1);
    VV_ASSERT(again.kind == TIME_ABSOLUTE && again.ns == time.ns && time_is_reserved(spelled));
}

static void start_policy(seed_visitor *add_seed) {
    static const char *const seeds[] = {"all:48h+hourly:14d+daily:90d+max:200G",
                                        "all:0",
                                        "all:forever",
                                        "all:90s+daily:2w+max:1024K",
                                        "all:1h30m+weekly:6 months+monthly:1.5y+lock:7days",
                                        "all:an hour+max:1.5 TiB"};
    for (size_t i = 0; i < VV_COUNT(seeds); i++) add_seed(slice_of_string(seeds[i]));
}

static void run_policy(vv_slice input) {
    char *const text = text_of(input);
    struct varve_retention policy;
    int64_t lock_ns = 0;
    const int status = varve_retention_parse(text, &policy, &lock_ns, &test_error);
    free(text);
    if (status < 0) return;
    char spelled[VARVE_RETENTION_TEXT_SIZE];
    struct varve_retention again;
    int64_t lock_again_ns = 0;
    varve_retention_format(&policy, lock_ns, spelled);
    VV_ASSERT(varve_retention_parse(spelled, &again, &lock_again_ns, &test_error) == 0);
    VV_ASSERT(memcmp(&policy, &again, sizeof policy) == 0 && lock_again_ns == lock_ns);
    VV_ASSERT(!varve_retention_shortens(&policy, &again));
}

const struct fuzz_target fuzz_time = {"time", start_time, run_time};
const struct fuzz_target fuzz_policy = {"policy", start_policy, run_policy};
