/* Numbers of bytes, as people write them. Every unit is a power of 1024. */
#pragma once

#include "base/error.h"

/* Accepts a positive whole number, and then perhaps K, M, G or T in either case, and B or iB. */
int size_parse(const char *text, uint64_t *bytes, vv_error *err);

struct size_text {
    char text[sizeof "1023.9 KiB"];
};

struct size_text size_format(uint64_t bytes);
