/* Retention policies as text. */
#include "table/policy_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/buf.h"
#include "base/duration.h"
#include "base/macros.h"
#include "base/size.h"

#define EXAMPLE "all:48h+hourly:14d+daily:90d"
#define BLANKS " \t"

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (size_t len = strlen(text); len > 0 && strchr(BLANKS, text[len - 1]);) text[--len] = '\0';
    return text;
}

static int parse_part(char *part, struct varve_retention *policy, int64_t *lock_ns, unsigned *seen,
                      vv_error *err) {
    static const char *const names[] = {"all",     "hourly", "daily", "weekly",
                                        "monthly", "lock",   "max"};
    int64_t *const durations[] = {&policy->all_ns,    &policy->hourly_ns,  &policy->daily_ns,
                                  &policy->weekly_ns, &policy->monthly_ns, lock_ns};
    const char *const name = trim(strsep(&part, ":"));
    for (size_t i = 0; part && i < VV_COUNT(names); i++) {
        if (strcasecmp(name, names[i]) != 0) continue;
        if (*seen >> i & 1) return vv_fail(err, -EINVAL, "'%s' is given twice", names[i]);
        *seen |= 1U << i;
        if (i < VV_COUNT(durations)) return duration_parse(part, durations[i], err);
        return size_parse_limit(part, &policy->max_bytes, err) < 0 ? vv_wrap(err, "max") : 0;
    }
    return vv_fail(
        err, -EINVAL,
        "'%s' is not all:, hourly:, daily:, weekly:, monthly:, max: or lock:, as in " EXAMPLE,
        name);
}

/* In monthly:12m, someone means months. As minutes it would keep nothing. */
static int check_calendar_tier(const char *name, int64_t age, vv_error *err) {
    if (age == 0 || age >= VV_NS_PER_DAY) return 0;
    return vv_fail(err, -EINVAL, "%s:%s is less than a day; write months as mo", name,
                   duration_format(age).text);
}

int varve_retention_parse(const char *text, struct varve_retention *out, int64_t *lock_ns,
                          vv_error *err) {
    char *const copy = strdup(text);
    if (!copy) return vv_fail_memory(err);
    struct varve_retention policy = {0};
    int64_t lock = 0;
    unsigned seen = 0;
    int status = 0;
    for (char *rest = copy; status == 0 && rest;)
        status = parse_part(strsep(&rest, "+"), &policy, &lock, &seen, err);
    free(copy);
    if (status == 0) status = check_calendar_tier("weekly", policy.weekly_ns, err);
    if (status == 0) status = check_calendar_tier("monthly", policy.monthly_ns, err);
    /* "max:200G" alone would otherwise mean no history at all. */
    if (status == 0 && !(seen & 1))
        status = vv_fail(err, -EINVAL, "it needs an all: part, as in " EXAMPLE);
    if (status < 0) return vv_wrap(err, "bad policy '%s'", text);
    *out = policy;
    *lock_ns = lock;
    return 0;
}

static void add_part(char *out, const char *name, const char *value) {
    const size_t len = strlen(out);
    (void)snprintf(out + len, VARVE_RETENTION_TEXT_SIZE - len, "%s:%s", name, value);
}

/* In the largest unit that divides it, since it must read back exactly. */
static void add_max(char *out, uint64_t bytes) {
    const char *unit = "BKMGT";
    for (; unit[1] && bytes % VV_KIB == 0; unit++) bytes /= VV_KIB;
    char text[sizeof "18446744073709551615B"];
    (void)snprintf(text, sizeof text, "%" PRIu64 "%c", bytes, *unit);
    add_part(out, "+max", text);
}

void varve_retention_format(const struct varve_retention *policy, int64_t lock_ns,
                            char out[VARVE_RETENTION_TEXT_SIZE]) {
    *out = '\0';
    add_part(out, "all", duration_format(policy->all_ns).text);
    if (policy->hourly_ns) add_part(out, "+hourly", duration_format(policy->hourly_ns).text);
    if (policy->daily_ns) add_part(out, "+daily", duration_format(policy->daily_ns).text);
    if (policy->weekly_ns) add_part(out, "+weekly", duration_format(policy->weekly_ns).text);
    if (policy->monthly_ns) add_part(out, "+monthly", duration_format(policy->monthly_ns).text);
    if (policy->max_bytes) add_max(out, policy->max_bytes);
    if (lock_ns) add_part(out, "+lock", duration_format(lock_ns).text);
}

char *policy_text_complete(const char present[static VARVE_RETENTION_TEXT_SIZE], const char *text) {
    if (*text != '+') return strdup(text);
    char parts[VARVE_RETENTION_TEXT_SIZE];
    struct buf whole = {0};
    for (char *rest = memcpy(parts, present, sizeof parts); rest;) {
        const char *const part = strsep(&rest, "+");
        char name[VARVE_RETENTION_TEXT_SIZE];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(part, ":"), part);
        if (strcasestr(text, name)) continue;
        buf_put(&whole, slice_of_string(part));
        buf_put_u8(&whole, '+');
    }
    buf_put(&whole, slice_of_string(text + 1));
    buf_put_u8(&whole, '\0');
    if (whole.failed) buf_free(&whole);
    return (char *)whole.ptr;
}

/* A finer tier has the instants of the coarser ones too. But a month seldom ends with a week. */
static struct varve_retention reach_of(struct varve_retention policy) {
    policy.hourly_ns = VV_MAX(policy.hourly_ns, policy.all_ns);
    policy.daily_ns = VV_MAX(policy.daily_ns, policy.hourly_ns);
    policy.weekly_ns = VV_MAX(policy.weekly_ns, policy.daily_ns);
    policy.monthly_ns = VV_MAX(policy.monthly_ns, policy.daily_ns);
    if (policy.max_bytes == 0) policy.max_bytes = UINT64_MAX;
    return policy;
}

bool varve_retention_shortens(const struct varve_retention *current,
                              const struct varve_retention *next) {
    const struct varve_retention from = reach_of(*current);
    const struct varve_retention to = reach_of(*next);
    return to.all_ns < from.all_ns || to.hourly_ns < from.hourly_ns ||
           to.daily_ns < from.daily_ns || to.weekly_ns < from.weekly_ns ||
           to.monthly_ns < from.monthly_ns || to.max_bytes < from.max_bytes;
}
