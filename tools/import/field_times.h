/* Numbers and times in the fields that become versions and parts of keys. */
#pragma once

#include "base/slice.h"
#include "tools/import/dates.h"

/* What such a field holds: a whole number, or a time. */
struct field_time {
    bool is_time;
    int64_t number;       /* Unless is_time. No text gives VARVE_AUTO_VERSION. */
    struct timespec time; /* If is_time. It may lie before 1970. */
};

/* A whole number, or a time. Bare digits are a date only if the order is stated to be ymd.
 * -EDOM for a number with a fraction. */
int field_time_parse(vv_slice text, struct date_style *dates, struct field_time *out,
                     vv_error *err);

/* The same, but a number is a time too: so many of `unit_ns` since 1970, with any fraction. */
int field_time_parse_count(vv_slice text, int64_t unit_ns, struct date_style *dates,
                           struct field_time *out, vv_error *err);

/* A number as it is, or a time in whole units, rounded down. False if that is beyond 64 bits. */
bool field_time_in_unit(const struct field_time *when, enum varve_unit unit, int64_t *out);

/* ---- A column of versions ---- */

/* What --version-unit says that the file's numbers count. A number in another unit than its
 * family's would sort far above or below every other version, and so hide cells or be hidden. */
enum number_unit {
    NUMBER_UNSTATED,
    NUMBER_PLAIN, /* Nothing: they are the versions. */
    NUMBER_S,
    NUMBER_MS,
    NUMBER_US,
    NUMBER_NS,
    NUMBER_EXCEL, /* Days since 1899-12-30. */
};

/* Start it zeroed, but for the first two. */
struct version_reader {
    enum number_unit unit;
    struct date_style *dates;

    uint64_t first_line; /* That had a number of no stated unit, */
    int64_t first_number;
    bool has_no_excel_date; /* and whether any of those rules out that they all are dates. */
    bool has_no_digit_date;
};

int version_read(struct version_reader *r, vv_slice text, uint64_t line, struct field_time *out,
                 vv_error *err);

/* Refuses a number of no stated unit that could be a time, unless it is one in the family's unit.
 */
int version_check_unit(const struct version_reader *r, const struct field_time *when,
                       const struct varve_family *family, vv_error *err);

/* Follows the last line: refuses numbers that all look like dates. */
int version_check_column(const struct version_reader *r, vv_error *err);

/* A version, and the nanoseconds of its time that the family's unit has no room for. */
struct version {
    int64_t number;
    uint32_t dropped_ns;
};

int version_convert(const struct field_time *when, const struct varve_family *family,
                    struct version *out, vv_error *err);

/* Returns whether the number is a Unix time from 1973 to 2286 in some unit, and which. */
bool version_guess_unit(int64_t number, enum varve_unit *out);

/* For the families of a new table: the default, unless that would drop digits. */
enum varve_unit version_unit_for(enum number_unit unit);
