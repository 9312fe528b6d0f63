#include "tools/import/dates.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/macros.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    MONTHS = 12,
    TM_YEAR_BASE = 1900,
    YEAR_DIGITS = 4,
    ABBREVIATION_LEN = 3,
};

/* What a text says, before any of it is checked against the calendar. */
struct date_fields {
    int year, month, day;
    int hour, minute, second;
    long ns;
    int offset_s; /* East of UTC. */
    bool has_year;
    bool has_short_year;
    bool could_swap; /* The spelling does not tell `day`, the first number, from `month`. */
    bool has_dots;
    bool has_bad_clock;
    const char *unknown_zone;
};

/* ---- Pieces. Each moves *at past what it takes, and leaves it alone if it takes nothing. ---- */

static bool take(const char **at, const char *word) {
    const size_t len = strlen(word);
    if (strncmp(*at, word, len) != 0) return false;
    *at += len;
    return true;
}

static bool take_any(const char **at, const char *set) {
    if (!**at || !strchr(set, **at)) return false;
    ++*at;
    return true;
}

/* Locales put a no-break space, or a narrow one, before AM and PM. */
static void skip_gap(const char **at, const char *marks) {
    while (take_any(at, marks) || take(at, "\xc2\xa0") || take(at, "\xe2\x80\xaf")) {
    }
}

static size_t count_digits(const char *at) {
    size_t count = 0;
    while (at[count] >= '0' && at[count] <= '9') count++;
    return count;
}

static size_t count_letters(const char *at) {
    size_t count = 0;
    while ((at[count] | ' ') >= 'a' && (at[count] | ' ') <= 'z') count++;
    return count;
}

/* The caller has counted the digits. */
static int take_digits(const char **at, size_t count) {
    int number = 0;
    for (; count > 0; count--) number = number * 10 + (*(*at)++ - '0');
    return number;
}

static bool take_number(const char **at, size_t fewest_digits, size_t most_digits, int *out) {
    const size_t count = count_digits(*at);
    if (count < fewest_digits || count > most_digits) return false;
    *out = take_digits(at, count);
    return true;
}

/* A whole word of ASCII letters, in any case. */
static bool take_word(const char **at, const char *word) {
    const size_t len = count_letters(*at);
    if (len == 0 || len != strlen(word) || strncasecmp(*at, word, len) != 0) return false;
    *at += len;
    return true;
}

/* One of the names, or its first three or more letters. Returns its position from 1, or 0. */
static int take_name(const char **at, const char *const *names) {
    const size_t len = count_letters(*at);
    for (int i = 0; len >= ABBREVIATION_LEN && names[i]; i++) {
        if (strncasecmp(*at, names[i], len) != 0) continue;
        *at += len;
        return i + 1;
    }
    return 0;
}

/* ---- The date ---- */

static bool take_month(const char **at, struct date_fields *r) {
    static const char *const names[] = {"January",  "February", "March",  "April",     "May",
                                        "June",     "July",     "August", "September", "October",
                                        "November", "December", NULL};
    r->month = take_name(at, names);
    if (r->month) skip_gap(at, " .,-/");
    return r->month;
}

static bool take_day(const char **at, struct date_fields *r) {
    if (!take_number(at, 1, 2, &r->day)) return false;
    (void)(take_word(at, "st") || take_word(at, "nd") || take_word(at, "rd") ||
           take_word(at, "th"));
    return true;
}

static bool take_year(const char **at, struct date_fields *r) {
    r->has_short_year = take_number(at, 2, 2, &r->year);
    r->has_year = r->has_short_year || take_number(at, YEAR_DIGITS, YEAR_DIGITS, &r->year);
    return r->has_year;
}

/* 2026-03-04, 2026/3/4, 2026-Mar-04 */
static bool scan_year_first(const char **at, struct date_fields *r) {
    if (!take_year(at, r)) return false;
    const char mark[] = {**at, 0};
    if (!take_any(at, "-/. ")) return false;
    return (take_month(at, r) || (take_number(at, 1, 2, &r->month) && take(at, mark))) &&
           take_day(at, r);
}

/* 4 March 2026, 04-Mar-2026, 04.03.2026, 3/4/2026 */
static bool scan_year_last(const char **at, struct date_fields *r) {
    if (!take_day(at, r)) return false;
    const char mark[] = {**at, 0};
    skip_gap(at, " .-/");
    if (take_month(at, r)) return take_year(at, r);
    r->could_swap = true;
    r->has_dots = *mark == '.';
    if (!take_number(at, 1, 2, &r->month) || !take(at, mark)) return false;
    skip_gap(at, " ");
    return take_year(at, r);
}

/* March 4th, 2026; or Mar 4, as date(1) and git start, with the year after the clock. */
static bool scan_month_first(const char **at, struct date_fields *r) {
    if (!take_month(at, r) || !take_day(at, r)) return false;
    skip_gap(at, " ,-/");
    return (count_digits(*at) <= 2 && (*at)[count_digits(*at)] == ':') || take_year(at, r);
}

static bool scan_date(const char **at, struct date_fields *r) {
    static const char *const weekdays[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                           "Friday", "Saturday", "Sunday",    NULL};
    if (take_name(at, weekdays)) skip_gap(at, " .,");
    const size_t digits = count_digits(*at);
    if (digits == 0) return scan_month_first(at, r);
    if (digits <= YEAR_DIGITS)
        return (digits == YEAR_DIGITS ? scan_year_first : scan_year_last)(at, r);
    if (digits != strlen("YYYYMMDD") && digits != strlen("YYYYMMDDhhmm") &&
        digits != strlen("YYYYMMDDhhmmss")) {
        return false;
    }
    r->year = take_digits(at, YEAR_DIGITS);
    r->month = take_digits(at, 2);
    r->day = take_digits(at, 2);
    return r->has_year = true;
}

/* ---- The clock and the zone ---- */

/* Minutes or seconds. Our own names of times have a '-' before them, so T17-05 is five past; but in
 * T17-05:00 it starts an offset. */
static bool take_sixtieths(const char **at, const char *mark, int *out) {
    const char *next = *at;
    if (!take(&next, mark) || count_digits(next) < 2) return false;
    if (*mark == '-' && (count_digits(next) > 2 || next[2] == ':')) return false;
    *out = take_digits(&next, 2);
    *at = next;
    return true;
}

/* Digits finer than a nanosecond are dropped. */
static long take_fraction(const char **at) {
    if ((**at != '.' && **at != ',') || count_digits(*at + 1) == 0) return 0;
    long ns = 0;
    long weight = VV_NS_PER_S;
    for (++*at; **at >= '0' && **at <= '9'; ++*at) {
        weight /= 10;
        ns += (**at - '0') * weight;
    }
    return ns;
}

static void take_meridiem(const char **at, struct date_fields *r) {
    skip_gap(at, " ");
    const bool is_pm = take_word(at, "pm") || take(at, "p.m.");
    if (!is_pm && !take_word(at, "am") && !take(at, "a.m.")) return;
    r->has_bad_clock = r->hour > 12;
    r->hour = r->hour % 12 + (is_pm ? 12 : 0);
}

static void scan_clock(const char **at, struct date_fields *r) {
    if (!take_any(at, "Tt:_")) skip_gap(at, " ,");
    if (take_word(at, "at")) skip_gap(at, " ");
    const size_t digits = count_digits(*at);
    if (digits == 0 || (digits > 1 && digits % 2 != 0)) return;
    r->hour = take_digits(at, VV_MIN(digits, 2));
    const char *const mark = digits > 2 ? "" : **at == '-' ? "-" : ":";
    if (take_sixtieths(at, mark, &r->minute) && take_sixtieths(at, mark, &r->second)) {
        r->ns = take_fraction(at);
    }
    take_meridiem(at, r);
}

/* PostgreSQL gives seconds too, for the local mean time of old dates. */
static bool take_offset(const char **at, struct date_fields *r) {
    const int sign = **at == '-' ? -1 : 1;
    const size_t digits = **at == '-' || **at == '+' ? count_digits(*at + 1) : 0;
    if (digits == 0 || digits > strlen("hhmm")) return false;
    ++*at;
    const int hours = take_digits(at, 2 - digits % 2);
    int minutes = 0;
    int seconds = 0;
    if (take_sixtieths(at, digits > 2 ? "" : ":", &minutes)) take_sixtieths(at, ":", &seconds);
    r->has_bad_clock |= hours >= 24 || minutes >= 60 || seconds >= 60;
    r->offset_s = sign * (hours * HOUR + minutes * MINUTE + seconds);
    return true;
}

/* CST, IST and BST are missing because each names several zones. */
static void take_zone_name(const char **at, struct date_fields *r) {
    static const struct {
        const char *name;
        int hours;
    } zones[] = {{"Z", 0},    {"UTC", 0},  {"GMT", 0},  {"UT", 0},   {"WET", 0},  {"WEST", 1},
                 {"CET", 1},  {"CEST", 2}, {"EET", 2},  {"EEST", 3}, {"JST", 9},  {"EDT", -4},
                 {"EST", -5}, {"CDT", -5}, {"MDT", -6}, {"MST", -7}, {"PDT", -7}, {"PST", -8}};
    for (size_t i = 0; i < VV_COUNT(zones); i++) {
        if (!take_word(at, zones[i].name)) continue;
        if (zones[i].hours != 0 || !take_offset(at, r)) r->offset_s = zones[i].hours * HOUR;
        return;
    }
    if (count_letters(*at) > 0) r->unknown_zone = *at;
    *at += count_letters(*at);
}

static void scan_zone(const char **at, struct date_fields *r) {
    skip_gap(at, " ");
    if (!**at) return;
    if (!take_offset(at, r)) {
        take_zone_name(at, r);
    } else if (**at == ' ' && count_letters(*at + 1) >= ABBREVIATION_LEN) {
        *at += 1 + count_letters(*at + 1); /* Go names the zone as well, */
    }
    const char *const bracket = strchr(*at, ')'); /* and so do mail and JavaScript. */
    if (bracket && !bracket[1] && take(at, " (")) *at = bracket + 1;
}

static bool scan(const char *at, struct date_fields *r) {
    /* In 2026-03-04-05, the last number is as likely an hour as an offset. */
    if (!scan_date(&at, r) || *at == '-') return false;
    scan_clock(&at, r);
    if (!r->has_year) take_year(&at, r);
    scan_zone(&at, r);
    skip_gap(&at, " ");
    return (r->has_year || take_year(&at, r)) && !*at;
}

/* ---- The meaning ---- */

static int refuse_order(const char *text, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "'%s' could have the day or the month first; give --date-order dmy or mdy",
                   text);
}

int date_check_assumption(const struct date_style *style, vv_error *err) {
    const bool is_open = style->order == DATE_ORDER_UNKNOWN && *style->assumed;
    return is_open ? refuse_order(style->assumed, err) : 0;
}

static int settle_order(const char *text, struct date_style *style, struct date_fields *r,
                        vv_error *err) {
    if (!r->could_swap || r->day == r->month) return 0;
    /* Where dots are written, the day comes first. */
    if (r->has_dots && !style->is_stated) return 0;
    if (style->order == DATE_ORDER_YMD) return refuse_order(text, err);
    const enum date_order only = r->day > MONTHS     ? DATE_ORDER_DMY
                                 : r->month > MONTHS ? DATE_ORDER_MDY
                                                     : DATE_ORDER_UNKNOWN;
    if (style->order == DATE_ORDER_UNKNOWN) {
        style->order = only;
        if (only == DATE_ORDER_MDY && *style->assumed) {
            return vv_fail(err, -ERESTART, "'%s' has the month first", text);
        }
        if (only == DATE_ORDER_UNKNOWN && !*style->assumed) {
            snprintf(style->assumed, sizeof style->assumed, "%s", text);
        }
    }
    if (only != DATE_ORDER_UNKNOWN && only != style->order) {
        return vv_fail(err, -EINVAL, "'%s' is no date with the %s first, as %s", text,
                       style->order == DATE_ORDER_DMY ? "day" : "month",
                       style->is_stated ? "--date-order says" : "other lines have it");
    }
    if (style->order == DATE_ORDER_MDY) {
        const int month = r->day;
        r->day = r->month;
        r->month = month;
    }
    return 0;
}

/* A day may end at 24:00, and its last minute have a leap second, which counts as the next.
 */
static bool is_on_clock(const struct date_fields *r) {
    if (r->has_bad_clock || r->minute >= 60 || r->second > 60) return false;
    return r->hour < 24 || (r->hour == 24 && r->minute == 0 && r->second == 0 && r->ns == 0);
}

int date_parse(const char *text, struct date_style *style, struct timespec *out, vv_error *err) {
    struct date_fields r = {0};
    if (!scan(text, &r)) return 0;
    if (r.has_short_year) {
        return vv_fail(err, -EINVAL, "'%s' does not say which century; write years in four digits",
                       text);
    }
    if (r.unknown_zone) {
        return vv_fail(err, -EINVAL,
                       "in '%s', '%.*s' names no zone, or several; write an offset, such as +01:00",
                       text, (int)count_letters(r.unknown_zone), r.unknown_zone);
    }
    if (settle_order(text, style, &r, err) < 0) return vv_error_code(err);
    struct tm tm = {.tm_year = r.year - TM_YEAR_BASE, .tm_mon = r.month - 1, .tm_mday = r.day};
    const time_t midnight = timegm(&tm); /* Carries whatever is out of range into the next field. */
    if (tm.tm_mon != r.month - 1 || tm.tm_mday != r.day || !is_on_clock(&r)) {
        return vv_fail(err, -EINVAL, "'%s' is no time of the calendar", text);
    }
    const int since_midnight = r.hour * HOUR + r.minute * MINUTE + r.second - r.offset_s;
    *out = (struct timespec){midnight + since_midnight, r.ns};
    return 1;
}
