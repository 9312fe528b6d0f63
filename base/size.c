#include "base/size.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/decimal.h"
#include "base/macros.h"
#include "base/text.h"

enum {
    BITS_PER_UNIT = 10,
    TEXT_SIZE = 64,
};

static bool is_word(const char *text, const char *prefix, const char *const *endings) {
    if (strncasecmp(text, prefix, strlen(prefix)) != 0) return false;
    while (*endings && strcasecmp(text + strlen(prefix), *endings) != 0) endings++;
    return *endings;
}

/* Returns 0 if it is no unit. */
static int64_t bytes_in(const char *unit) {
    static const char *const prefixes[][3] = {{"K", "kilo", "kibi"},
                                              {"M", "mega", "mebi"},
                                              {"G", "giga", "gibi"},
                                              {"T", "tera", "tebi"},
                                              {"P", "peta", "pebi"}};
    static const char *const short_endings[] = {"", "B", "i", "iB", NULL};
    static const char *const long_endings[] = {"byte", "bytes", NULL};
    if (!*unit || strcasecmp(unit, "B") == 0 || is_word(unit, "", long_endings)) return 1;
    for (size_t i = 0; i < VV_COUNT(prefixes); i++) {
        if (is_word(unit, prefixes[i][0], short_endings) ||
            is_word(unit, prefixes[i][1], long_endings) ||
            is_word(unit, prefixes[i][2], long_endings))
            return INT64_C(1) << (i + 1) * BITS_PER_UNIT;
    }
    return 0;
}

static int parse(const char *text, int64_t least_bare, uint64_t *bytes, vv_error *err) {
    char plain[TEXT_SIZE];
    const char *at = plain;
    struct decimal number = {0};
    const bool has_number =
        text_normalize_spaces(text, plain, sizeof plain) && decimal_take(&at, &number);
    const int64_t unit = has_number ? bytes_in(at + (*at == ' ')) : 0;
    if (unit == 0)
        return vv_fail(err, -EINVAL, "'%s' is not a size; write it like 512K, 64M or 1.5T", text);
    if (decimal_check(plain, &number, err) < 0) return vv_error_code(err);
    const int64_t total = decimal_times(&number, unit);
    if (total == INT64_MAX) return vv_fail(err, -ERANGE, "the size '%s' is too large", plain);
    if (total == 0) return vv_fail(err, -EINVAL, "'%s' is not a size of one byte or more", plain);
    if (!*at && (total < least_bare || number.billionths != 0))
        return vv_fail(err, -EINVAL, "'%s' has no unit; write %sM, %sG or %sT, or B for bytes",
                       plain, plain, plain, plain);
    *bytes = (uint64_t)total;
    return 0;
}

int size_parse(const char *text, uint64_t *bytes, vv_error *err) {
    return parse(text, 0, bytes, err);
}

int size_parse_limit(const char *text, uint64_t *bytes, vv_error *err) {
    return parse(text, VV_MIB, bytes, err);
}

struct size_text size_format(uint64_t bytes) {
    struct size_text size;
    if (bytes < VV_KIB) {
        snprintf(size.text, sizeof size.text, "%u B", (unsigned)bytes);
        return size;
    }
    const char *unit = "KMGTPE";
    double value = (double)bytes / VV_KIB;
    for (; value >= VV_KIB; unit++) value /= VV_KIB;
    snprintf(size.text, sizeof size.text, "%.1f %ciB", value, *unit);
    return size;
}
