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
                                        "1d12h-ago"};
    VV_ASSERT(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1) == 0);
    tzset();
    for (size_t i = 0; i < VV_COUNT(seeds); i++) add_seed(slice_of_string(seeds[i]));
}

static void run_time(vv_slice input) {
    char *const text = text_of(input);
    struct parsed_time time;
    const int is_time = time_parse(text, MEM_ENV_START_NS, &time, &test_error);
    VV_ASSERT(is_time >= 0 || is_time == -EINVAL || is_time == -ERANGE);
    VV_ASSERT(is_time == 0 || snapshot_name_check(text, &test_error) < 0);
    free(text);
    if (is_time <= 0) return;
    VV_ASSERT(time.ns > 0);
    char spelled[TIME_TEXT_SIZE];
    struct parsed_time again;
    time_format(time.ns, spelled);
    VV_ASSERT(time_parse(spelled, MEM_ENV_START_NS, &again, &test_error) == 1);
    VV_ASSERT(again.kind == TIME_ABSOLUTE && again.ns == time.ns);
}

static void start_policy(seed_visitor *add_seed) {
    static const char *const seeds[] = {"all:48h+hourly:14d+daily:90d+max:200G", "all:0",
                                        "all:forever", "all:90s+daily:2w+max:1024K"};
    for (size_t i = 0; i < VV_COUNT(seeds); i++) add_seed(slice_of_string(seeds[i]));
}

static void run_policy(vv_slice input) {
    char *const text = text_of(input);
    struct varve_policy policy;
    const int status = varve_policy_parse(text, &policy, &test_error);
    free(text);
    if (status < 0) return;
    char spelled[VARVE_POLICY_TEXT_SIZE];
    struct varve_policy again;
    varve_policy_format(&policy, spelled);
    VV_ASSERT(varve_policy_parse(spelled, &again, &test_error) == 0);
    VV_ASSERT(memcmp(&policy, &again, sizeof policy) == 0);
    VV_ASSERT(!varve_policy_shortens(&policy, &again));
}

const struct fuzz_target fuzz_time = {"time", start_time, run_time};
const struct fuzz_target fuzz_policy = {"policy", start_policy, run_policy};
