/* Reads a column of versions. A number that counts time in another unit than its family's would
 * sort far above or below every other version, and so hide cells or be hidden. */
#ifndef VARVE_TOOLS_IMPORT_VERSIONS_H
#define VARVE_TOOLS_IMPORT_VERSIONS_H

#include "tools/import/field_times.h"

/* What --version-unit says that the file's numbers count. */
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

int version_read(struct version_reader *r, vv_slice text, uint64_t line, struct stamp *out,
                 vv_error *err);

/* Refuses a number of no stated unit that could be a time, unless it is one in the family's unit.
 */
int version_check_unit(const struct version_reader *r, const struct stamp *stamp,
                       const struct varve_family *family, vv_error *err);

/* Follows the last line: refuses numbers that all look like dates. */
int version_check_column(const struct version_reader *r, vv_error *err);

/* A version, and the nanoseconds of its time that the family's unit has no room for. */
struct version {
    int64_t number;
    uint32_t dropped_ns;
};

int version_convert(const struct stamp *stamp, const struct varve_family *family,
                    struct version *out, vv_error *err);

/* Returns whether the number is a Unix time from 1973 to 2286 in some unit, and which. */
bool version_guess_unit(int64_t number, enum varve_unit *out);

/* For the families of a new table: the default, unless that would drop digits. */
enum varve_unit version_unit_for(enum number_unit unit);

#endif
