#include "base/decimal.h"

#include <stdlib.h>
#include <string.h>

#include "base/date.h"

#define DIGITS "0123456789"
#define BILLION INT64_C(1000000000)

bool decimal_take(const char **at, struct decimal *out) {
    const char *next = *at + strspn(*at, DIGITS);
    *out = (struct decimal){.whole = next > *at ? strtoll(*at, NULL, 10) : 0};
    while (next > *at && *next == ',' && strspn(next + 1, DIGITS) > 0) {
        out->has_comma = true;
        next += 1 + strspn(next + 1, DIGITS);
    }
    if (*next == '.') out->billionths = date_take_fraction(&next);
    const bool has_number = next > *at;
    *at = next;
    return has_number;
}

int decimal_check(const char *text, const struct decimal *number, vv_error *err) {
    if (!number->has_comma) return 0;
    return vv_fail(err, -EINVAL,
                   "in '%s', the comma could mark a fraction or thousands; write 1.5 or 1500",
                   text);
}

int64_t decimal_times(const struct decimal *number, int64_t unit) {
    const int64_t part =
        unit / BILLION * number->billionths + unit % BILLION * number->billionths / BILLION;
    int64_t total;
    if (__builtin_mul_overflow(number->whole, unit, &total) ||
        __builtin_add_overflow(total, part, &total))
        return INT64_MAX;
    return total;
}
