#include "fs/views/local_time.h"

#include <string.h>
#include <strings.h>

#include "base/macros.h"

enum {
    DAY = 24 * 3600,
    DAYS_PER_WEEK = 7,
    MOST_YEARS_TO_LEAP = 8,
};

static struct tm local_at(time_t instant) {
    struct tm local = {0};
    localtime_r(&instant, &local);
    return local;
}

static bool is_named(const struct tm *local, vv_slice name) {
    return name.len > 1 && local->tm_zone && strlen(local->tm_zone) == name.len &&
           strncasecmp(local->tm_zone, (const char *)name.ptr, name.len) == 0;
}

/* In these, `wall` is what the clocks of the zone show, counted as if that were UTC.
 *
 * date(1) prints the local zone's abbreviation. Here it has one meaning, whichever others it has
 * elsewhere. */
static bool find_named_offset(vv_slice name, time_t wall, long *offset) {
    const time_t around[] = {wall - DAY, wall + DAY};
    bool is_found = false;
    for (size_t i = 0; name.len > 1 && i < VV_COUNT(around); i++) {
        const struct tm local = local_at(around[i]);
        if (!is_named(&local, name)) continue;
        if (!is_found || local_at(wall - local.tm_gmtoff).tm_gmtoff == local.tm_gmtoff)
            *offset = local.tm_gmtoff;
        is_found = true;
    }
    return is_found;
}

/* mktime would guess silently where the clocks change, so try the offsets on either side. */
static int find_offset(const char *text, const struct date_fields *date, time_t wall, long *offset,
                       vv_error *err) {
    *offset = date->offset_s;
    if (find_named_offset(date->zone, wall, offset) || date->has_offset) return 0;
    if (date_check_zone(text, date, err) < 0) return vv_error_code(err);
    const long before = local_at(wall - DAY).tm_gmtoff;
    const long after = local_at(wall + DAY).tm_gmtoff;
    const bool fits_before = local_at(wall - before).tm_gmtoff == before;
    const bool fits_after = local_at(wall - after).tm_gmtoff == after;
    *offset = fits_after && !fits_before ? after : before;
    /* A day has a first instant, whatever becomes of its midnight. */
    if (!date->has_clock || before == after || fits_before != fits_after) return 0;
    return vv_fail(err, -EINVAL, "local time %s '%s'; add an offset, such as +01:00 or Z",
                   fits_before ? "repeats" : "skips", text);
}

static struct tm fields_of(time_t wall) {
    struct tm fields = {0};
    gmtime_r(&wall, &fields);
    return fields;
}

static void set_day(struct date_fields *date, time_t wall) {
    const struct tm day = fields_of(wall);
    date->year = day.tm_year + DATE_TM_YEAR_BASE;
    date->month = day.tm_mon + 1;
    date->day = day.tm_mday;
}

/* How many days ago the day was, if its time of day has come. */
static int days_back(const struct date_fields *date, time_t wall_now) {
    if (!date->weekday) return date->day_kind == DAY_YESTERDAY;
    const int days = (fields_of(wall_now).tm_wday - date->weekday + DAYS_PER_WEEK) % DAYS_PER_WEEK;
    return days == 0 && date->day_kind == DAY_LAST_WEEKDAY ? DAYS_PER_WEEK : days;
}

/* While the clocks repeat an hour, all of it has come once. Returns its length then, or else 0. */
static long repeated_seconds(time_t now) {
    const long before = local_at(now - DAY).tm_gmtoff;
    const long shift = before - local_at(now).tm_gmtoff;
    return shift > 0 && local_at(now - shift).tm_gmtoff == before ? shift : 0;
}

static int find_day(const char *text, struct date_fields date, time_t wall_now, time_t wall_latest,
                    time_t *wall, vv_error *err) {
    set_day(&date, wall_now - (time_t)days_back(&date, wall_now) * DAY);
    if (date_to_seconds(text, &date, wall, err) < 0) return vv_error_code(err);
    if (*wall > wall_latest && date.day_kind == DAY_UNSTATED) *wall -= DAY;
    if (*wall > wall_latest && date.day_kind == DAY_WEEKDAY) *wall -= (time_t)DAYS_PER_WEEK * DAY;
    return 0;
}

static int find_year(const char *text, struct date_fields date, time_t wall_now, time_t *wall,
                     vv_error *err) {
    date.year = fields_of(wall_now).tm_year + DATE_TM_YEAR_BASE;
    int rc = 0;
    for (int tries = 0; tries <= MOST_YEARS_TO_LEAP; tries++, date.year--) {
        rc = date_to_seconds(text, &date, wall, err);
        if (rc == 0 && *wall <= wall_now) break;
    }
    return rc;
}

static int find_wall_time(const char *text, const struct date_fields *date, time_t now,
                          time_t *wall, vv_error *err) {
    if (date->has_year) return date_to_seconds(text, date, wall, err);
    const struct tm local = local_at(now);
    const bool is_local = !date->has_offset || is_named(&local, date->zone);
    const time_t wall_now = now + (is_local ? local.tm_gmtoff : date->offset_s);
    if (date->day_kind == DAY_DATE) return find_year(text, *date, wall_now, wall, err);
    const bool has_zone = date->has_offset || date->zone.len > 0;
    const time_t wall_latest = wall_now + (has_zone ? 0 : repeated_seconds(now));
    return find_day(text, *date, wall_now, wall_latest, wall, err);
}

/* Whoever writes the wrong day of the week has another date in mind. */
static int check_weekday(const char *text, const struct date_fields *date, time_t wall,
                         vv_error *err) {
    const struct tm day = fields_of(wall - (date->hour == 24 || date->second == 60));
    if (!date->weekday || day.tm_wday == date->weekday % DAYS_PER_WEEK) return 0;
    return vv_fail(err, -EINVAL, "in '%s', %04d-%02d-%02d is not that day of the week", text,
                   day.tm_year + DATE_TM_YEAR_BASE, day.tm_mon + 1, day.tm_mday);
}

int local_time_resolve(const char *text, const struct date_fields *date, time_t now, time_t *out,
                       vv_error *err) {
    if (!date->has_offset || date->zone.len > 1) tzset();
    time_t wall = 0;
    long offset = 0;
    if (find_wall_time(text, date, now, &wall, err) < 0 ||
        check_weekday(text, date, wall, err) < 0 || find_offset(text, date, wall, &offset, err) < 0)
        return vv_error_code(err);
    *out = wall - offset;
    return 0;
}
