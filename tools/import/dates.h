/* What a date means in a file that is imported. Unlike a time that a user types, it depends neither
 * on the zone nor on the day, and the other lines of the file can settle the order of its numbers.
 */
#pragma once

#include <time.h>

#include "base/error.h"

enum date_order {
    DATE_ORDER_UNKNOWN,
    DATE_ORDER_DMY,
    DATE_ORDER_MDY,
    DATE_ORDER_YMD,
};

/* How a file means 03/04/2026. Unless that is stated, the first date that fits only one order sets
 * it, and the later ones must agree. Until then the day is assumed to come first. */
struct date_style {
    enum date_order order;
    bool is_stated;
    char assumed[48]; /* The first date that was read so, or empty. */
};

/* Returns 1 and the time, or 0 if `text` is not spelled like one. A time without a zone is UTC, so
 * that a file gives the same table on every machine. -EINVAL if it names no time, or several.
 * -ERESTART if it shows that the assumption was wrong: read the file again with this `style`. */
int date_parse(const char *text, struct date_style *style, struct timespec *out, vv_error *err);

/* Follows a file's last date. Fails if none has borne out the assumption. */
int date_check_assumption(const struct date_style *style, vv_error *err);
