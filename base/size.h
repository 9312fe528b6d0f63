/* Numbers of bytes, as people write them. Every unit is a power of 1024. */
#pragma once

#include "base/error.h"

/* Accepts a positive number with a unit, such as 64M, 1.5T, "500 MB" or 2GiB, or a count of bytes.
 */
int size_parse(const char *text, uint64_t *bytes, vv_error *err);

/* For a limit on what is stored. Whoever writes 200 there does not mean bytes, and would lose
 * history for it. So below 1 MiB the unit is required. */
int size_parse_limit(const char *text, uint64_t *bytes, vv_error *err);

struct size_text {
    char text[sizeof "1023.9 KiB"];
};

struct size_text size_format(uint64_t bytes);
