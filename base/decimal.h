/* The number in a size or a duration. Unlike strtod, this is exact and ignores the locale. */
#pragma once

#include "base/error.h"

struct decimal {
    int64_t whole; /* INT64_MAX for any that is larger. */
    int64_t billionths;
    bool has_comma;
};

/* Takes 12, 1.5 or .5, and moves *at past it. It takes 1,5 as well, for decimal_check to refuse. */
bool decimal_take(const char **at, struct decimal *out);

/* A comma is a decimal point to some, and groups thousands for others. -EINVAL quotes `text`. */
int decimal_check(const char *text, const struct decimal *number, vv_error *err);

/* Rounds down. INT64_MAX if the product is larger. */
int64_t decimal_times(const struct decimal *number, int64_t unit);
