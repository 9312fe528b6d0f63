#include "fs/views/time_text.h"

#include <inttypes.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/date.h"
#include "base/duration.h"
#include "base/macros.h"
#include "base/text.h"
#include "fs/core/fs.h"
#include "fs/views/local_time.h"

#define DIGITS "0123456789"

enum {
    FIRST_YEAR = 1970,
    LAST_YEAR = 2262,
    TEXT_SIZE = VARVE_MAX_NAME + 1,
    LONGEST_ZONE_NAME = 5,
};

/* Each read_ function returns as time_parse does. */
struct reading {
    const char *text; /* With plain, single spaces. */
    int64_t now;
    struct parsed_time *out;
    vv_error *err;
};

static int settle(const struct reading *r, enum time_kind kind, int64_t seconds, int64_t ns) {
    int64_t total;
    if (__builtin_mul_overflow(seconds, VV_NS_PER_S, &total) ||
        __builtin_add_overflow(total, ns, &total) || total <= 0)
        return vv_fail(r->err, -ERANGE, "'%s' is not between %d and %d", r->text, FIRST_YEAR,
                       LAST_YEAR);
    *r->out = (struct parsed_time){kind, total};
    return 1;
}

/* ---- Counts of seconds ---- */

/* 10m-ago, 2 hours ago, git's 2.hours.ago, last week; and 2h or -2h, since all are past. */
static int read_age(const struct reading *r) {
    char length[TEXT_SIZE];
    const char *const text = r->text;
    const size_t len = strlen(text);
    const size_t stem = len - VV_MIN(len, strlen("ago"));
    if (strcasecmp(text, "yesterday") == 0)
        (void)snprintf(length, sizeof length, "1d");
    else if (strncasecmp(text, "last", strlen("last")) == 0 && len > strlen("last m") &&
             strchr(" -", text[strlen("last")]))
        (void)snprintf(length, sizeof length, "1%s", text + strlen("last"));
    else if (stem > 0 && strcasecmp(text + stem, "ago") == 0)
        (void)snprintf(length, sizeof length, "%.*s",
                       (int)(strchr(" -._", text[stem - 1]) ? stem - 1 : stem), text);
    else
        (void)snprintf(length, sizeof length, "%s", text + (*text == '-'));
    int64_t age = 0;
    const int rc = duration_scan(length, &age, r->err);
    return rc <= 0 ? rc : settle(r, TIME_RELATIVE, 0, r->now - age);
}

static int read_unix_time(const struct reading *r) {
    if (*r->text != '@') return 0;
    const bool is_negative = r->text[1] == '-';
    const char *const number = r->text + 1 + is_negative;
    const char *rest = number + strspn(number, DIGITS);
    if (rest == number) return 0;
    const int64_t ns = date_take_fraction(&rest);
    return *rest ? 0 : settle(r, TIME_ABSOLUTE, is_negative ? -1 : strtoll(number, NULL, 10), ns);
}

/* ---- The calendar ---- */

/* Other numbers, such as 0042, are no dates. */
static bool is_other_number(const char *text) {
    const size_t len = strlen(text);
    if (strspn(text, DIGITS) != len) return false;
    if (len != strlen("YYYY") && len != strlen("YYYYMMDD")) return true;
    const long year = strtol(text, NULL, 10) / (len == strlen("YYYY") ? 1 : 10000);
    return year < FIRST_YEAR || year > LAST_YEAR;
}

/* ISO 8601 may stop at the year or the month. */
static bool scan_year_or_month(const char *text, struct date_fields *out) {
    const char *const rest = text + strspn(text, DIGITS);
    if (rest != text + strlen("YYYY")) return false;
    if (*rest && (*rest != '-' || strspn(rest + 1, DIGITS) != 2 || rest[strlen("-MM")]))
        return false;
    char date[sizeof "YYYY-MM-DD"];
    (void)snprintf(date, sizeof date, "%.4s%.3s-01", text, *rest ? rest : "-01");
    return date_scan(date, out);
}

/* In "monday backup" and "2026-03-04 old", the last word is no zone that we have failed to know. */
static bool ends_in_other_word(const struct date_fields *date) {
    return date->zone.len > 0 && !date->has_offset &&
           (!date->has_clock || date->zone.len > LONGEST_ZONE_NAME || date->zone.len < 3);
}

static int settle_order(const struct reading *r, struct date_fields *date) {
    /* Where dots are written, the day comes first. */
    if (!date->could_swap || date->has_dots || date->has_short_year || date->day == date->month ||
        date->day > DATE_MONTHS)
        return 0;
    if (date->month > DATE_MONTHS) {
        date_swap_day_and_month(date);
        return 0;
    }
    return vv_fail(r->err, -EINVAL,
                   "'%s' could have the day or the month first; write %04d-%02d-%02d or "
                   "%04d-%02d-%02d",
                   r->text, date->year, date->month, date->day, date->year, date->day, date->month);
}

static int read_calendar(const struct reading *r) {
    struct date_fields date;
    /* Scripts put such stamps as 2026-03-04_1730 into names, and nobody types them. */
    if (is_other_number(r->text) || strchr(r->text, '_') ||
        !(scan_year_or_month(r->text, &date) || date_scan(r->text, &date)) ||
        ends_in_other_word(&date))
        return 0;
    time_t seconds = 0;
    if (settle_order(r, &date) < 0 ||
        local_time_resolve(r->text, &date, r->now / VV_NS_PER_S, &seconds, r->err) < 0)
        return vv_error_code(r->err);
    return settle(r, date.has_year ? TIME_ABSOLUTE : TIME_RECURRING, seconds, date.ns);
}

int time_parse(const char *text, int64_t now, struct parsed_time *out, vv_error *err) {
    char plain[TEXT_SIZE];
    if (!text_normalize_spaces(text, plain, sizeof plain)) return 0;
    const struct reading r = {plain, now, out, err};
    if (strcasecmp(plain, "now") == 0) return settle(&r, TIME_NOW, 0, now);
    int rc = read_age(&r);
    if (rc == 0) rc = read_unix_time(&r);
    return rc == 0 ? read_calendar(&r) : rc;
}

int64_t time_system_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * VV_NS_PER_S + now.tv_nsec;
}

/* ---- Times and the names of snapshots ---- */

#define TWO "[0-9]{2}"
#define FRACTION "([.,][0-9]+)?"
#define OFFSET TWO "(:?" TWO ")?"
#define ZONE "( ?(Z|[+-]" OFFSET "))?"
#define CLOCK(mark) "[T ]" TWO "(" mark TWO "(" mark TWO FRACTION ")?)?" ZONE
/* A dash after the minutes leads to the seconds, and never to an offset. */
#define DASHED_CLOCK "[T ]" TWO "-" TWO "(-" TWO FRACTION ZONE "| ?Z|( ?[+]| -)" OFFSET ")?"
#define ISO_EXTENDED "[0-9]{4}(-" TWO "(-" TWO "(" DASHED_CLOCK "|" CLOCK(":") ")?)?)?"
#define ISO_BASIC "[0-9]{8}(" CLOCK("") ")?"

/* This must never grow: stores have snapshots under all other names. */
static const char reserved_pattern[] =
    "^(now|yesterday|[0-9]+[smhdw]-ago|@-?[0-9]+" FRACTION "|" ISO_EXTENDED "|" ISO_BASIC ")$";

/* What can hardly be meant as a name. */
static const char evident_pattern[] = "[ /]|\xc2\xa0|ago$|^-|^(now|today|yesterday)|^[0-9].*:|"
                                      "^[0-9]+(second|minute|hour|day|week|month|year)s$";

struct pattern {
    const char *text;
    int flags;
    bool is_compiled;
    regex_t compiled;
};

/* regexec fills a cache under a lock of its own, which ThreadSanitizer cannot see. */
static bool matches(struct pattern *pattern, const char *text) {
    static pthread_mutex_t mu = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mu);
    if (!pattern->is_compiled)
        pattern->is_compiled = regcomp(&pattern->compiled, pattern->text,
                                       pattern->flags | REG_EXTENDED | REG_NOSUB) == 0;
    VV_ASSERT(pattern->is_compiled);
    const bool is_match = regexec(&pattern->compiled, text, 0, NULL, 0) == 0;
    pthread_mutex_unlock(&mu);
    return is_match;
}

bool time_is_reserved(const char *text) {
    static struct pattern reserved = {.text = reserved_pattern};
    return !is_other_number(text) && matches(&reserved, text);
}

bool time_is_bare_word(const char *text) {
    static struct pattern evident = {.text = evident_pattern, .flags = REG_ICASE};
    return !time_is_reserved(text) && !matches(&evident, text);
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
    if (time_is_reserved(name))
        return vv_fail(err, -EINVAL, "'%s' reads as a time; give the snapshot another name", name);
    return 0;
}
