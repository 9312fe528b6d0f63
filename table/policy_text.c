/* Retention policies as text. */
#include "table/policy_text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/buf.h"
#include "base/macros.h"
#include "base/size.h"

#define EXAMPLE "all:48h+hourly:14d+daily:90d"
#define BLANKS " \t"

struct unit {
    char letter;
    int64_t size;
};

/* Largest first. Weeks and years come after seconds, so they are read but never written. */
static const struct unit time_units[] = {{'d', VV_NS_PER_DAY},     {'h', VV_NS_PER_HOUR},
                                         {'m', VV_NS_PER_MINUTE},  {'s', VV_NS_PER_S},
                                         {'w', 7 * VV_NS_PER_DAY}, {'y', 365 * VV_NS_PER_DAY}};
static const struct unit byte_units[] = {{'T', INT64_C(1) << 40},
                                         {'G', INT64_C(1) << 30},
                                         {'M', INT64_C(1) << 20},
                                         {'K', INT64_C(1) << 10},
                                         {'B', 1}};

static int parse_duration(const char *text, int64_t *out, vv_error *err) {
    if (strcasecmp(text, "forever") == 0 || strcmp(text, "0") == 0) {
        *out = *text == '0' ? 0 : VARVE_FOREVER;
        return 0;
    }
    char *rest = NULL;
    const unsigned long long count = strtoull(text, &rest, 10);
    /* Someone who means months must not be given minutes. */
    if (strcmp(rest, "M") == 0)
        return vv_fail(err, -EINVAL, "'%s' is ambiguous; write minutes as m, and months in days",
                       text);
    for (size_t i = 0; isdigit((unsigned char)*text) && i < VV_COUNT(time_units); i++) {
        if (tolower((unsigned char)*rest) != time_units[i].letter || rest[1]) continue;
        if (count > (uint64_t)(INT64_MAX / 2 / time_units[i].size))
            return vv_fail(err, -ERANGE, "'%s' is too long; write forever", text);
        *out = (int64_t)count * time_units[i].size;
        return 0;
    }
    return vv_fail(err, -EINVAL,
                   "'%s' is not a duration such as 90s, 10m, 48h, 14d, 2w, 1y or forever", text);
}

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (size_t len = strlen(text); len > 0 && strchr(BLANKS, text[len - 1]);) text[--len] = '\0';
    return text;
}

static int parse_part(char *part, struct varve_policy *policy, int64_t *lock_ns, unsigned *seen,
                      vv_error *err) {
    static const char *const names[] = {"all", "hourly", "daily", "lock", "max"};
    int64_t *const durations[] = {&policy->all_ns, &policy->hourly_ns, &policy->daily_ns, lock_ns};
    const char *const name = trim(strsep(&part, ":"));
    for (size_t i = 0; part && i < VV_COUNT(names); i++) {
        if (strcasecmp(name, names[i]) != 0) continue;
        if (*seen >> i & 1) return vv_fail(err, -EINVAL, "'%s' is given twice", names[i]);
        *seen |= 1U << i;
        if (i < VV_COUNT(durations)) return parse_duration(trim(part), durations[i], err);
        return size_parse(trim(part), &policy->max_bytes, err) < 0 ? vv_wrap(err, "max") : 0;
    }
    return vv_fail(err, -EINVAL, "'%s' is not all:, hourly:, daily:, max: or lock:, as in " EXAMPLE,
                   name);
}

int varve_policy_parse_with_lock(const char *text, struct varve_policy *out, int64_t *lock_ns,
                                 vv_error *err) {
    char *const copy = strdup(text);
    if (!copy) return vv_fail_memory(err);
    struct varve_policy policy = {0};
    int64_t lock = 0;
    unsigned seen = 0;
    int status = 0;
    for (char *rest = copy; status == 0 && rest;)
        status = parse_part(strsep(&rest, "+"), &policy, &lock, &seen, err);
    free(copy);
    /* "max:200G" alone would otherwise mean no history at all. */
    if (status == 0 && !(seen & 1))
        status = vv_fail(err, -EINVAL, "it needs an all: part, as in " EXAMPLE);
    if (status < 0) return vv_wrap(err, "bad policy '%s'", text);
    *out = policy;
    *lock_ns = lock;
    return 0;
}

/* The structure has no room for a lock, and whoever asks for one must not silently go without. */
int varve_policy_parse(const char *text, struct varve_policy *out, vv_error *err) {
    struct varve_policy policy;
    int64_t lock_ns = 0;
    if (varve_policy_parse_with_lock(text, &policy, &lock_ns, err) < 0) return vv_error_code(err);
    if (lock_ns > 0)
        return vv_fail(err, -EINVAL, "'%s' has a lock, so it needs varve_policy_parse_with_lock",
                       text);
    *out = policy;
    return 0;
}

static struct duration_text format_amount(int64_t amount, const struct unit *unit,
                                          int64_t smallest) {
    struct duration_text out;
    while (unit->size > smallest && amount % unit->size != 0) unit++;
    if (amount == 0 || amount == VARVE_FOREVER)
        (void)snprintf(out.text, sizeof out.text, "%s", amount ? "forever" : "0");
    else
        (void)snprintf(out.text, sizeof out.text, "%" PRId64 "%c", amount / unit->size,
                       unit->letter);
    return out;
}

struct duration_text duration_format(int64_t ns) {
    /* People say 48 hours, but 3 days. */
    return format_amount(ns, ns > 2 * VV_NS_PER_DAY ? time_units : time_units + 1, VV_NS_PER_S);
}

static void add_part(char *out, const char *name, struct duration_text value) {
    const size_t len = strlen(out);
    (void)snprintf(out + len, VARVE_POLICY_TEXT_SIZE - len, "%s:%s", name, value.text);
}

void varve_policy_format_with_lock(const struct varve_policy *policy, int64_t lock_ns,
                                   char out[VARVE_POLICY_TEXT_SIZE]) {
    *out = '\0';
    add_part(out, "all", duration_format(policy->all_ns));
    if (policy->hourly_ns) add_part(out, "+hourly", duration_format(policy->hourly_ns));
    if (policy->daily_ns) add_part(out, "+daily", duration_format(policy->daily_ns));
    if (policy->max_bytes)
        add_part(out, "+max", format_amount((int64_t)policy->max_bytes, byte_units, 1));
    if (lock_ns) add_part(out, "+lock", duration_format(lock_ns));
}

void varve_policy_format(const struct varve_policy *policy, char out[VARVE_POLICY_TEXT_SIZE]) {
    varve_policy_format_with_lock(policy, 0, out);
}

char *policy_text_complete(const char present[static VARVE_POLICY_TEXT_SIZE], const char *text) {
    if (*text != '+') return strdup(text);
    char parts[VARVE_POLICY_TEXT_SIZE];
    struct buf whole = {0};
    for (char *rest = memcpy(parts, present, sizeof parts); rest;) {
        const char *const part = strsep(&rest, "+");
        char name[VARVE_POLICY_TEXT_SIZE];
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

/* A finer tier has the instants of the coarser ones too. */
static struct varve_policy reach_of(struct varve_policy policy) {
    policy.hourly_ns = VV_MAX(policy.hourly_ns, policy.all_ns);
    policy.daily_ns = VV_MAX(policy.daily_ns, policy.hourly_ns);
    if (policy.max_bytes == 0) policy.max_bytes = UINT64_MAX;
    return policy;
}

bool varve_policy_shortens(const struct varve_policy *current, const struct varve_policy *next) {
    const struct varve_policy from = reach_of(*current);
    const struct varve_policy to = reach_of(*next);
    return to.all_ns < from.all_ns || to.hourly_ns < from.hourly_ns ||
           to.daily_ns < from.daily_ns || to.max_bytes < from.max_bytes;
}
