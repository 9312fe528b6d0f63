/* Numbers and times in the fields that become versions and parts of keys. */
#ifndef VARVE_TOOLS_IMPORT_FIELD_TIMES_H
#define VARVE_TOOLS_IMPORT_FIELD_TIMES_H

#include "base/slice.h"
#include "tools/import/dates.h"

struct stamp {
    bool is_time;
    int64_t number;       /* Unless is_time. No text gives VARVE_AUTO_VERSION. */
    struct timespec time; /* If is_time. It may lie before 1970. */
};

/* A whole number, or a time. Digits alone are a date only if the order is stated to be ymd.
 * -EDOM for a number with a fraction. */
int stamp_parse(vv_slice text, struct date_style *dates, struct stamp *out, vv_error *err);

/* The same, but a number is a time too: so many of `unit_ns` since 1970, with any fraction. */
int stamp_parse_count(vv_slice text, int64_t unit_ns, struct date_style *dates, struct stamp *out,
                      vv_error *err);

int64_t stamp_unit_ns(enum varve_unit unit);

/* A number as it is, or a time in whole units, rounded down. False if that is beyond 64 bits. */
bool stamp_in_unit(const struct stamp *stamp, enum varve_unit unit, int64_t *out);

#endif
