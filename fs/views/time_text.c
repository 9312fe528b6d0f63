#include "fs/views/time_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/macros.h"
#include "fs/core/fs.h"

#define DIGITS "0123456789"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    WEEK = 7 * DAY,
    TM_YEAR_BASE = 1900,
    FIRST_YEAR = 1970,
    LAST_YEAR = 2262,
};

/* ---- Pieces. Each moves *at past what it takes, and leaves it alone if it takes nothing. ---- */

static bool take(const char **at, const char *word) {
    const size_t len = strlen(word);
    if (strncmp(*at, word, len) != 0) return false;
    *at += len;
    return true;
}

/* A separator, which may be empty, and then exactly `width` digits. */
static bool take_field(const char **at, const char *separator, size_t width, int *out) {
    const char *next = *at;
    if (!take(&next, separator) || strspn(next, DIGITS) < width) return false;
    for (*out = 0; width > 0; width--) *out = *out * 10 + (*next++ - '0');
    *at = next;
    return true;
}

/* A number that is too large for any time stops growing. */
static bool take_number(const char **at, int64_t *out) {
    const size_t len = strspn(*at, DIGITS);
    *out = 0;
    for (size_t i = 0; i < len && *out <= INT64_MAX / VV_NS_PER_S; i++)
        *out = *out * 10 + ((*at)[i] - '0');
    *at += len;
    return len > 0;
}

/* Returns nanoseconds. Finer digits are dropped, which cannot change what a view holds. */
static int64_t take_fraction(const char **at) {
    if ((**at != '.' && **at != ',') || strspn(*at + 1, DIGITS) == 0) return 0;
    int64_t ns = 0;
    int64_t weight = VV_NS_PER_S;
    for (++*at; **at >= '0' && **at <= '9'; ++*at) {
        weight /= 10;
        ns += (**at - '0') * weight;
    }
    return ns;
}

static int settle(const char *text, enum time_kind kind, int64_t seconds, int64_t ns,
                  struct parsed_time *out, vv_error *err) {
    int64_t total;
    if (__builtin_mul_overflow(seconds, VV_NS_PER_S, &total) ||
        __builtin_add_overflow(total, ns, &total) || total <= 0)
        return vv_fail(err, -ERANGE, "'%s' is not between %d and %d", text, FIRST_YEAR, LAST_YEAR);
    *out = (struct parsed_time){kind, total};
    return 1;
}

/* ---- Counts of seconds ---- */

static bool scan_age(const char *at, int64_t *seconds) {
    static const struct {
        const char *suffix;
        int64_t seconds;
    } units[] = {{"s-ago", 1}, {"m-ago", MINUTE}, {"h-ago", HOUR}, {"d-ago", DAY}, {"w-ago", WEEK}};

    if (strcmp(at, "yesterday") == 0) at = "1d-ago";
    int64_t count;
    if (!take_number(&at, &count)) return false;
    for (size_t i = 0; i < VV_COUNT(units); i++) {
        *seconds = count * units[i].seconds;
        if (strcmp(at, units[i].suffix) == 0) return true;
    }
    return false;
}

static bool scan_unix_time(const char *at, int64_t *seconds, int64_t *ns) {
    if (!take(&at, "@")) return false;
    const bool is_negative = take(&at, "-");
    if (!take_number(&at, seconds)) return false;
    *ns = take_fraction(&at);
    if (is_negative) *seconds = -1; /* Out of range, however far. */
    return !*at;
}

/* ---- The calendar ---- */

struct calendar_time {
    int year, month, day;
    int hour, minute, second;
    int64_t ns;
    bool has_clock;
    int zone_sign; /* 0 for local time. */
    int zone_hour, zone_minute;
};

struct separators {
    const char *date;
    const char *clock;
};

static bool scan_zone(const char *at, struct calendar_time *t) {
    if (!*at) return true;
    take(&at, " "); /* As stat and git print it. */
    t->zone_sign = *at == '-' ? -1 : 1;
    if (take(&at, "Z")) return !*at;
    if (!take_field(&at, t->zone_sign < 0 ? "-" : "+", 2, &t->zone_hour)) return false;
    if (!take_field(&at, ":", 2, &t->zone_minute)) take_field(&at, "", 2, &t->zone_minute);
    return !*at;
}

static bool scan_with(const char *at, struct separators between, struct calendar_time *t) {
    *t = (struct calendar_time){.month = 1, .day = 1};
    if (!take_field(&at, "", 4, &t->year)) return false;
    /* Other numbers, such as 0042, are left free for the names of snapshots. */
    if (!at[strspn(at, DIGITS)] && (t->year < FIRST_YEAR || t->year > LAST_YEAR)) return false;
    if (!take_field(&at, between.date, 2, &t->month)) return !*at;
    if (!take_field(&at, between.date, 2, &t->day)) return !*at && *between.date;

    t->has_clock = take_field(&at, "T", 2, &t->hour) || take_field(&at, " ", 2, &t->hour);
    if (!t->has_clock) return !*at;
    if (take_field(&at, between.clock, 2, &t->minute) &&
        take_field(&at, between.clock, 2, &t->second))
        t->ns = take_fraction(&at);
    return scan_zone(at, t);
}

static bool scan_calendar(const char *text, struct calendar_time *t) {
    /* Ours comes first, so that T17-05 is five past, and not an hour and its offset. */
    static const struct separators styles[] = {{"-", "-"}, {"-", ":"}, {"", ""}};
    for (size_t i = 0; i < VV_COUNT(styles); i++)
        if (scan_with(text, styles[i], t)) return true;
    return false;
}

static long local_offset(time_t instant) {
    struct tm local = {0};
    localtime_r(&instant, &local);
    return local.tm_gmtoff;
}

/* mktime would guess silently where the clocks change, so try the offsets on either side. */
static int leave_local_time(const char *text, bool has_clock, time_t *seconds, vv_error *err) {
    tzset();
    const long before = local_offset(*seconds - DAY);
    const long after = local_offset(*seconds + DAY);
    const bool fits_before = local_offset(*seconds - before) == before;
    const bool fits_after = local_offset(*seconds - after) == after;
    /* A day has a first instant, whatever becomes of its midnight. */
    if (has_clock && before != after && fits_before == fits_after)
        return vv_fail(err, -EINVAL, "local time %s '%s'; add an offset, such as +01:00 or Z",
                       fits_before ? "repeats" : "skips", text);
    *seconds -= fits_after && !fits_before ? after : before;
    return 0;
}

static int settle_calendar(const char *text, const struct calendar_time *t, struct parsed_time *out,
                           vv_error *err) {
    struct tm tm = {.tm_year = t->year - TM_YEAR_BASE,
                    .tm_mon = t->month - 1,
                    .tm_mday = t->day,
                    .tm_hour = t->hour,
                    .tm_min = t->minute,
                    .tm_sec = t->second};
    time_t seconds = timegm(&tm); /* Carries whatever is out of range into the next field. */
    if (tm.tm_mon != t->month - 1 || tm.tm_mday != t->day || tm.tm_hour != t->hour ||
        tm.tm_min != t->minute || t->zone_hour >= 24 || t->zone_minute >= 60)
        return vv_fail(err, -EINVAL, "'%s' is no date and time of the calendar", text);

    if (t->zone_sign)
        seconds -= t->zone_sign * (t->zone_hour * HOUR + t->zone_minute * MINUTE);
    else if (leave_local_time(text, t->has_clock, &seconds, err) < 0)
        return vv_error_code(err);
    return settle(text, TIME_ABSOLUTE, seconds, t->ns, out, err);
}

int time_parse(const char *text, int64_t now, struct parsed_time *out, vv_error *err) {
    int64_t seconds;
    int64_t ns;
    struct calendar_time calendar;
    if (strcmp(text, "now") == 0) return settle(text, TIME_NOW, 0, now, out, err);
    if (scan_age(text, &seconds)) return settle(text, TIME_RELATIVE, -seconds, now, out, err);
    if (scan_unix_time(text, &seconds, &ns))
        return settle(text, TIME_ABSOLUTE, seconds, ns, out, err);
    return scan_calendar(text, &calendar) ? settle_calendar(text, &calendar, out, err) : 0;
}

void time_format(int64_t ns, char out[static TIME_TEXT_SIZE]) {
    VV_ASSERT(ns >= 0);
    const time_t seconds = ns / VV_NS_PER_S;
    struct tm utc;
    const size_t len = strftime(out, TIME_TEXT_SIZE, "%Y-%m-%dT%H-%M-%S", gmtime_r(&seconds, &utc));
    (void)snprintf(out + len, TIME_TEXT_SIZE - len, ".%09" PRId64 "Z", ns % VV_NS_PER_S);
}

bool time_is_canonical(const char *text, int64_t ns) {
    char printed[TIME_TEXT_SIZE];
    time_format(ns, printed);
    return strcmp(text, printed) == 0;
}

int snapshot_name_check(const char *name, vv_error *err) {
    if (strlen(name) > VARVE_MAX_NAME)
        return vv_fail(err, -ENAMETOOLONG, "a snapshot's name has at most %d bytes",
                       VARVE_MAX_NAME);
    if (!fs_name_is_valid(name))
        return vv_fail(err, -EINVAL, "'%s' cannot name a directory, and so not a snapshot", name);
    struct parsed_time parsed;
    if (time_parse(name, INT64_MAX, &parsed, err) != 0)
        return vv_fail(err, -EINVAL, "'%s' reads as a time; give the snapshot another name", name);
    return 0;
}
