#include "tools/import/field_times.h"

#include <inttypes.h>

#include "tools/import/names.h"

#define DIGITS "0123456789"

enum {
    TEXT_SIZE = 100
};

/* What cannot be a number or a time becomes the empty string. */
static int copy_text(vv_slice text, char out[static TEXT_SIZE], vv_error *err) {
    text = name_trim(text);
    if (text.len == 0) return vv_fail(err, -EINVAL, "it is empty");
    const size_t len = text.len < TEXT_SIZE && !memchr(text.ptr, 0, text.len) ? text.len : 0;
    memcpy(out, text.ptr, len);
    out[len] = '\0';
    return 0;
}

static int refuse_size(const char *string, vv_error *err) {
    return vv_fail(err, -EINVAL, "%s is further from 0 than %" PRId64, string, INT64_MAX);
}

int stamp_parse(vv_slice text, struct date_style *dates, struct stamp *out, vv_error *err) {
    char string[TEXT_SIZE];
    if (copy_text(text, string, err) < 0) return vv_error_code(err);
    char *end = NULL;
    errno = 0;
    *out = (struct stamp){.number = strtoimax(string, &end, 10)};
    const bool is_number = end > string && !*end;
    const bool fits = !errno && out->number != VARVE_AUTO_VERSION;
    if (!is_number || dates->order == DATE_ORDER_YMD) {
        const int rc = date_parse(string, dates, &out->time, err);
        out->is_time = rc > 0;
        if (rc != 0) return VV_MIN(rc, 0);
    }
    if (is_number) return fits ? 0 : refuse_size(string, err);
    const bool has_fraction =
        end > string && (*end == '.' || *end == ',') && !end[1 + strspn(end + 1, DIGITS)];
    return vv_fail(err, has_fraction ? -EDOM : -EINVAL,
                   "'%.*s' is neither a whole number in plain digits nor a time such as 2026-12-25 "
                   "or 2026-12-25 17:30:05",
                   FIELD_SHOWN(name_trim(text)));
}

/* From the last digit on, so that nothing overflows or is rounded twice. */
static int64_t fraction_ns(const char *digits, int64_t unit_ns) {
    int64_t ns = 0;
    for (size_t i = strlen(digits); i > 0; i--) ns = (ns + (digits[i - 1] - '0') * unit_ns) / 10;
    return ns;
}

int stamp_parse_count(vv_slice text, int64_t unit_ns, struct date_style *dates, struct stamp *out,
                      vv_error *err) {
    int rc = stamp_parse(text, dates, out, err);
    if (rc < 0 ? rc != -EDOM : out->is_time) return rc;
    char string[TEXT_SIZE];
    if (copy_text(text, string, err) < 0) return vv_error_code(err);
    const int64_t count = out->number;
    const char *const point = strpbrk(string, ".,");
    int64_t ns = point ? fraction_ns(point + 1, unit_ns) * (*string == '-' ? -1 : 1) : 0;
    int64_t seconds = 0;
    if (unit_ns < VV_NS_PER_S) {
        seconds = count / (VV_NS_PER_S / unit_ns);
        ns += count % (VV_NS_PER_S / unit_ns) * unit_ns;
    } else if (__builtin_mul_overflow(count, unit_ns / VV_NS_PER_S, &seconds)) {
        return refuse_size(string, err);
    }
    const int64_t carry = ns / VV_NS_PER_S - (ns % VV_NS_PER_S < 0);
    /* strtoimax stops at these two, however large the number is. */
    if ((point && (count == INT64_MAX || count == INT64_MIN)) ||
        __builtin_add_overflow(seconds, carry, &seconds)) {
        return refuse_size(string, err);
    }
    *out = (struct stamp){.is_time = true, .time = {seconds, ns - carry * VV_NS_PER_S}};
    return 0;
}

int64_t stamp_unit_ns(enum varve_unit unit) {
    static const int64_t unit_ns[] = {[VARVE_UNIT_S] = VV_NS_PER_S,
                                      [VARVE_UNIT_MS] = VV_NS_PER_MS,
                                      [VARVE_UNIT_US] = VV_NS_PER_US,
                                      [VARVE_UNIT_NS] = 1};
    return unit_ns[unit];
}

bool stamp_in_unit(const struct stamp *stamp, enum varve_unit unit, int64_t *out) {
    *out = stamp->number;
    if (!stamp->is_time) return true;
    const int64_t unit_ns = stamp_unit_ns(unit);
    return !__builtin_mul_overflow(stamp->time.tv_sec, VV_NS_PER_S / unit_ns, out) &&
           !__builtin_add_overflow(*out, stamp->time.tv_nsec / unit_ns, out) &&
           *out != VARVE_AUTO_VERSION;
}
