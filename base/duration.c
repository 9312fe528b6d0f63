#include "base/duration.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/decimal.h"
#include "base/macros.h"
#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define GAPS " -._"
#define YEAR_NS (365 * VV_NS_PER_DAY)

enum {
    TEXT_SIZE = 128
};

static const struct {
    int64_t ns;
    const char *names[6];
} units[] = {
    {VV_NS_PER_S, {"s", "sec", "secs", "second", "seconds"}},
    {VV_NS_PER_MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {VV_NS_PER_HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {VV_NS_PER_DAY, {"d", "day", "days"}},
    {7 * VV_NS_PER_DAY, {"w", "wk", "wks", "week", "weeks"}},
    {30 * VV_NS_PER_DAY, {"mo", "mos", "month", "months"}},
    {YEAR_NS, {"y", "yr", "yrs", "year", "years"}},
};

/* A whole word, in any case. */
static bool take_word(const char **at, const char *word) {
    const size_t len = strlen(word);
    if (strspn(*at, LETTERS) != len || strncasecmp(*at, word, len) != 0) return false;
    *at += len;
    return true;
}

static void skip_gap(const char **at) {
    if (**at && strchr(GAPS, **at)) ++*at;
}

static bool take_count(const char **at, struct decimal *out) {
    static const char *const words[] = {"one",   "two",   "three", "four", "five",   "six",
                                        "seven", "eight", "nine",  "ten",  "eleven", "twelve"};
    if (decimal_take(at, out)) return true;
    for (size_t i = 0; i < VV_COUNT(words); i++) {
        *out = (struct decimal){.whole = (int64_t)i + 1};
        if (take_word(at, words[i])) return true;
    }
    const bool is_half = take_word(at, "half");
    if (is_half) skip_gap(at);
    *out = is_half ? (struct decimal){.billionths = VV_NS_PER_S / 2} : (struct decimal){.whole = 1};
    return take_word(at, "a") || take_word(at, "an");
}

/* Returns its length, or 0. */
static int64_t take_unit(const char **at) {
    for (size_t i = 0; i < VV_COUNT(units); i++)
        for (const char *const *name = units[i].names; *name; name++)
            if (take_word(at, *name)) return units[i].ns;
    return 0;
}

static void skip_conjunction(const char **at) {
    if (**at == ',') ++*at;
    skip_gap(at);
    if (take_word(at, "and")) skip_gap(at);
}

int duration_scan(const char *text, int64_t *ns, vv_error *err) {
    const char *at = text;
    int64_t total = 0;
    int status = 0;
    for (int64_t previous = INT64_MAX; at == text || *at;) {
        struct decimal count;
        if (at > text) skip_conjunction(&at);
        if (!take_count(&at, &count)) return 0;
        skip_gap(&at);
        const bool is_m = (*at == 'm' || *at == 'M') && strspn(at, LETTERS) == 1;
        /* Someone who means months, as in 6M or 1y6m, must not be given minutes. */
        const bool may_be_months =
            is_m && (previous == YEAR_NS || (*at == 'M' && previous != VV_NS_PER_HOUR));
        const int64_t unit = take_unit(&at);
        if (unit == 0 || (unit >= previous && !may_be_months)) return 0;
        if (may_be_months)
            status = vv_fail(err, -EINVAL,
                             "'%s' is ambiguous; write minutes as min, and months as mo", text);
        else
            previous = unit;
        if (status == 0) status = decimal_check(text, &count, err);
        if (__builtin_add_overflow(total, decimal_times(&count, unit), &total)) total = INT64_MAX;
    }
    *ns = total;
    return status < 0 ? status : 1;
}

int duration_parse(const char *text, int64_t *ns, vv_error *err) {
    char plain[TEXT_SIZE];
    if (!text_normalize_spaces(text, plain, sizeof plain)) *plain = '\0';
    if (strcasecmp(plain, "forever") == 0 || strcmp(plain, "0") == 0) {
        *ns = *plain == '0' ? 0 : VARVE_FOREVER;
        return 0;
    }
    int64_t length = 0;
    const int found = duration_scan(plain, &length, err);
    if (found < 0) return found;
    if (found == 0 && *plain && !plain[strspn(plain, "0123456789")])
        return vv_fail(err, -EINVAL,
                       "'%s' is not a duration, since it has no unit; write %sh, %sd or %sw", plain,
                       plain, plain, plain);
    if (found == 0)
        return vv_fail(err, -EINVAL,
                       "'%s' is not a duration such as 90s, 10m, 48h, 14d, 2w, 6mo, 1y or forever",
                       text);
    if (length > INT64_MAX / 2)
        return vv_fail(err, -ERANGE, "'%s' is too long; write forever", plain);
    if (length % VV_NS_PER_S != 0)
        return vv_fail(err, -EINVAL, "'%s' is not a whole number of seconds", plain);
    *ns = length;
    return 0;
}

struct duration_text duration_format(int64_t ns) {
    struct duration_text out;
    /* People say 48 hours, but 3 days. */
    const int64_t largest = ns > 2 * VV_NS_PER_DAY ? VV_NS_PER_DAY : VV_NS_PER_HOUR;
    size_t i = 0;
    while (units[i].ns < largest && ns % units[i + 1].ns == 0) i++;
    if (ns == 0 || ns == VARVE_FOREVER)
        (void)snprintf(out.text, sizeof out.text, "%s", ns ? "forever" : "0");
    else
        (void)snprintf(out.text, sizeof out.text, "%" PRId64 "%c", ns / units[i].ns,
                       *units[i].names[0]);
    return out;
}
