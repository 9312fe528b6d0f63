/* Dates and times of day, as people, programs and logs write them. This only takes the text apart.
 * What it leaves open, such as the zone or whether 03/04 is in March, is for the caller to settle.
 */
#pragma once

#include <time.h>

#include "base/error.h"
#include "base/slice.h"

enum {
    DATE_MONTHS = 12,
    DATE_TM_YEAR_BASE = 1900,
};

enum day_kind {
    DAY_UNSTATED, /* "17:30" */
    DAY_DATE,     /* Perhaps without a year. */
    DAY_TODAY,
    DAY_YESTERDAY,
    DAY_WEEKDAY,      /* "monday" */
    DAY_LAST_WEEKDAY, /* "last monday" */
};

/* What a text says, before any of it is checked against the calendar. */
struct date_fields {
    enum day_kind day_kind;
    int weekday; /* From 1 for Monday, or 0. */
    int year, month, day;
    int hour, minute, second;
    long ns;
    vv_slice zone;   /* The letters that stand where a zone's name would. Borrowed from the text. */
    int offset_s;    /* East of UTC. */
    bool has_offset; /* One is written, or the zone's name has a single common meaning. */
    bool has_year;
    bool has_short_year;
    bool could_swap; /* The spelling does not tell `day`, the first number, from `month`. */
    bool has_dots;
    bool is_compact; /* 20260304 */
    bool has_clock;
    bool has_bad_clock;
};

/* Returns whether the whole text is spelled like a date, a time of day, or both. */
bool date_scan(const char *at, struct date_fields *r);

/* These two fail with -EINVAL and quote `text`. The first gives the fields' seconds since 1970, as
 * if they were in UTC. The second refuses a zone's name that has no offset. */
int date_to_seconds(const char *text, const struct date_fields *r, time_t *out, vv_error *err);
int date_check_zone(const char *text, const struct date_fields *r, vv_error *err);

void date_swap_day_and_month(struct date_fields *r);

/* Moves *at past a point or comma and its digits, if it is at one, and returns them as nanoseconds.
 * Finer digits are dropped. */
long date_take_fraction(const char **at);
