#include "base/date.h"

#include <string.h>
#include <strings.h>

#include "base/macros.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    YEAR_DIGITS = 4,
    ABBREVIATION_LEN = 3,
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

static bool take_pm(const char **at) {
    return take_word(at, "pm") || take(at, "p.m.") || take(at, "P.M.");
}

static bool take_am(const char **at) {
    return take_word(at, "am") || take(at, "a.m.") || take(at, "A.M.");
}

/* Whether what follows can only be a time of day: 17:30, 5pm or noon. */
static bool starts_clock(const char *at) {
    const size_t digits = count_digits(at);
    if (digits == 0) return take_word(&at, "noon") || take_word(&at, "midnight");
    at += digits;
    if (digits > 2 || *at == ':') return digits <= 2;
    skip_gap(&at, " ");
    return take_am(&at) || take_pm(&at);
}

static bool take_year(const char **at, struct date_fields *r) {
    r->has_short_year = take_number(at, 2, 2, &r->year);
    r->has_year = r->has_short_year || take_number(at, YEAR_DIGITS, YEAR_DIGITS, &r->year);
    return r->has_year;
}

/* Beside a month's name. date(1) and git put the year after the clock, and ls leaves it out. */
static void take_year_if_next(const char **at, struct date_fields *r) {
    if (!starts_clock(*at)) take_year(at, r);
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
    if (take_word(at, "of")) skip_gap(at, " ");
    if (take_month(at, r)) {
        take_year_if_next(at, r);
        return true;
    }
    r->could_swap = true;
    r->has_dots = *mark == '.';
    if (!take_number(at, 1, 2, &r->month) || !take(at, mark)) return false;
    skip_gap(at, " ");
    return take_year(at, r);
}

/* March 4th, 2026 */
static bool scan_month_first(const char **at, struct date_fields *r) {
    if (!take_month(at, r) || !take_day(at, r)) return false;
    skip_gap(at, " ,-/");
    take_year_if_next(at, r);
    return true;
}

static bool scan_date(const char **at, struct date_fields *r) {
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
    r->is_compact = true;
    return r->has_year = true;
}

static bool scan_day(const char **at, struct date_fields *r) {
    static const char *const weekdays[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                           "Friday", "Saturday", "Sunday",    NULL};
    const bool is_today = take_word(at, "today");
    if (is_today || take_word(at, "yesterday")) {
        r->day_kind = is_today ? DAY_TODAY : DAY_YESTERDAY;
        skip_gap(at, " ,-");
        return true;
    }
    const bool is_last = take_word(at, "last");
    if (is_last) skip_gap(at, " -");
    r->weekday = take_name(at, weekdays);
    if (r->weekday) skip_gap(at, " .,-");
    const char *next = *at;
    if (r->weekday && (!*next || starts_clock(next) || take_word(&next, "at"))) {
        r->day_kind = is_last ? DAY_LAST_WEEKDAY : DAY_WEEKDAY;
        return true;
    }
    r->day_kind = DAY_DATE;
    /* In 2026-03-04-05, the last number is as likely an hour as an offset. */
    return !is_last && scan_date(at, r) && **at != '-';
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

long date_take_fraction(const char **at) {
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
    const bool is_pm = take_pm(at);
    if (!is_pm && !take_am(at)) return;
    r->has_bad_clock = r->hour > 12;
    r->hour = r->hour % 12 + (is_pm ? 12 : 0);
}

static void scan_clock(const char **at, struct date_fields *r) {
    if (count_letters(*at) > 1 || !take_any(at, "Tt:_")) skip_gap(at, " ,");
    if (take_word(at, "at")) skip_gap(at, " ");
    const bool is_noon = take_word(at, "noon");
    if (is_noon || take_word(at, "midnight")) {
        r->has_clock = true;
        r->hour = is_noon ? 12 : 0;
        return;
    }
    const size_t digits = count_digits(*at);
    if (digits == 0 || (digits > 1 && digits % 2 != 0)) return;
    /* Without a year before it, a bare number could be anything. */
    if (!r->has_year && !starts_clock(*at)) return;
    r->has_clock = true;
    r->hour = take_digits(at, VV_MIN(digits, 2));
    /* ISO 8601 reads 20260304T17-05 as an hour and its offset. */
    const bool has_dashes = **at == '-' && !(r->is_compact && strlen(*at) == strlen("-05"));
    const char *const mark = digits > 2 ? "" : has_dashes ? "-" : ":";
    if (take_sixtieths(at, mark, &r->minute) && take_sixtieths(at, mark, &r->second)) {
        r->ns = date_take_fraction(at);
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
    r->has_offset = true;
    return true;
}

/* CST, IST and BST are missing because each names several zones. */
static void take_zone_name(const char **at, struct date_fields *r) {
    static const struct {
        const char *name;
        int hours;
    } zones[] = {{"Z", 0},     {"UTC", 0},   {"GMT", 0},  {"UT", 0},    {"WET", 0},   {"WEST", 1},
                 {"CET", 1},   {"CEST", 2},  {"EET", 2},  {"EEST", 3},  {"SAST", 2},  {"MSK", 3},
                 {"HKT", 8},   {"AWST", 8},  {"JST", 9},  {"KST", 9},   {"AEST", 10}, {"AEDT", 11},
                 {"NZST", 12}, {"NZDT", 13}, {"EDT", -4}, {"EST", -5},  {"CDT", -5},  {"MDT", -6},
                 {"MST", -7},  {"PDT", -7},  {"PST", -8}, {"AKDT", -8}, {"AKST", -9}, {"HST", -10}};
    const vv_slice name = slice_of(*at, count_letters(*at));
    for (size_t i = 0; i < VV_COUNT(zones); i++) {
        if (!take_word(at, zones[i].name)) continue;
        if (zones[i].hours == 0 && take_offset(at, r)) return;
        r->has_offset = true;
        r->offset_s = zones[i].hours * HOUR;
        break;
    }
    r->zone = name;
    if (!r->has_offset) *at += name.len;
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

/* 17:30, 17:30 UTC, 5pm yesterday, noon on 4 March */
static bool scan_clock_first(const char *at, struct date_fields *r) {
    scan_clock(&at, r);
    skip_gap(&at, " ,");
    struct date_fields with_day = *r;
    const char *next = at;
    if (take_word(&next, "on")) skip_gap(&next, " ");
    if (scan_day(&next, &with_day)) {
        *r = with_day;
        at = next;
    }
    scan_zone(&at, r);
    return !*at;
}

bool date_scan(const char *at, struct date_fields *r) {
    *r = (struct date_fields){0};
    if (starts_clock(at)) return scan_clock_first(at, r);
    if (!scan_day(&at, r)) return false;
    scan_clock(&at, r);
    const bool lacks_year = r->day_kind == DAY_DATE && !r->has_year;
    if (lacks_year && take_year(&at, r) && r->has_short_year && !r->has_clock) return false;
    scan_zone(&at, r);
    skip_gap(&at, " ");
    if (lacks_year && !r->has_year) take_year(&at, r);
    return !*at;
}

/* ---- The calendar ---- */

/* A day may end at 24:00, and its last minute have a leap second, which counts as the next. */
static bool is_on_clock(const struct date_fields *r) {
    if (r->has_bad_clock || r->minute >= 60 || r->second > 60) return false;
    return r->hour < 24 || (r->hour == 24 && r->minute == 0 && r->second == 0 && r->ns == 0);
}

int date_to_seconds(const char *text, const struct date_fields *r, time_t *out, vv_error *err) {
    if (r->has_short_year) {
        return vv_fail(err, -EINVAL, "'%s' does not say which century; write years in four digits",
                       text);
    }
    struct tm tm = {
        .tm_year = r->year - DATE_TM_YEAR_BASE, .tm_mon = r->month - 1, .tm_mday = r->day};
    const time_t midnight = timegm(&tm); /* Carries whatever is out of range into the next field. */
    if (tm.tm_mon != r->month - 1 || tm.tm_mday != r->day || !is_on_clock(r))
        return vv_fail(err, -EINVAL, "'%s' is no time of the calendar", text);
    const int since_midnight = r->hour * HOUR + r->minute * MINUTE + r->second;
    *out = midnight + since_midnight;
    return 0;
}

int date_check_zone(const char *text, const struct date_fields *r, vv_error *err) {
    if (r->has_offset || r->zone.len == 0) return 0;
    return vv_fail(err, -EINVAL,
                   "in '%s', '%.*s' names no zone, or several; write an offset, such as +01:00",
                   text, (int)r->zone.len, (const char *)r->zone.ptr);
}

void date_swap_day_and_month(struct date_fields *r) {
    const int month = r->day;
    r->day = r->month;
    r->month = month;
}
