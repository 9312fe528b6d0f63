#include "tools/import/field_times.h"

#include <inttypes.h>

#include "region/cell/cell.h"
#include "tools/import/fields.h"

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

int field_time_parse(vv_slice text, struct date_style *dates, struct field_time *out,
                     vv_error *err) {
    char string[TEXT_SIZE];
    if (copy_text(text, string, err) < 0) return vv_error_code(err);
    char *end = NULL;
    errno = 0;
    *out = (struct field_time){.number = strtoimax(string, &end, 10)};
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

int field_time_parse_count(vv_slice text, int64_t unit_ns, struct date_style *dates,
                           struct field_time *out, vv_error *err) {
    int rc = field_time_parse(text, dates, out, err);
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
    *out = (struct field_time){.is_time = true, .time = {seconds, ns - carry * VV_NS_PER_S}};
    return 0;
}

bool field_time_in_unit(const struct field_time *when, enum varve_unit unit, int64_t *out) {
    *out = when->number;
    if (!when->is_time) return true;
    const int64_t unit_ns = version_unit_ns(unit);
    return !__builtin_mul_overflow(when->time.tv_sec, VV_NS_PER_S / unit_ns, out) &&
           !__builtin_add_overflow(*out, when->time.tv_nsec / unit_ns, out) &&
           *out != VARVE_AUTO_VERSION;
}

/* ---- A column of versions ---- */

#define UNIX_CHOICES "--version-unit s, ms, us or ns"
#define PLAIN_CHOICE "--version-unit none to store the numbers as they are"

/* Smaller numbers are taken for counters. The ranges of the four units do not overlap. */
#define FIRST_UNIX_S INT64_C(100000000)
#define END_UNIX_S INT64_C(10000000000)

enum {
    DAY_S = 24 * 60 * 60,
    EXCEL_1970 = 25569,
    EXCEL_1950 = 18264,
    EXCEL_2100 = 73051,
};

static const char *const unit_names[] = {[VARVE_UNIT_S] = "seconds",
                                         [VARVE_UNIT_MS] = "milliseconds",
                                         [VARVE_UNIT_US] = "microseconds",
                                         [VARVE_UNIT_NS] = "nanoseconds"};

/* YYYYMMDD, perhaps with hhmm or hhmmss after it. */
static bool is_digit_date(int64_t number) {
    const int64_t end = 21000000;
    if (number >= end) number /= 10000;
    if (number >= end) number /= 100;
    const int64_t month = number / 100 % 100;
    const int64_t day = number % 100;
    return number >= 19000000 && number < end && month >= 1 && month <= 12 && day >= 1 && day <= 31;
}

static void note_number(struct version_reader *r, int64_t number, uint64_t line) {
    if (!r->first_line) {
        r->first_line = line;
        r->first_number = number;
    }
    r->has_no_excel_date = r->has_no_excel_date || number < EXCEL_1950 || number >= EXCEL_2100;
    r->has_no_digit_date = r->has_no_digit_date || !is_digit_date(number);
}

/* A spreadsheet's fraction of a day only comes near the time, which it keeps to the millisecond. */
static int read_excel(const struct version_reader *r, vv_slice text, struct field_time *out,
                      vv_error *err) {
    const int rc = field_time_parse(text, r->dates, out, err);
    if (rc < 0 ? rc != -EDOM : out->is_time) return rc;
    if (out->number < 0 || out->number > INT32_MAX) {
        return vv_fail(err, -EINVAL, "%" PRId64 " is no date of a spreadsheet", out->number);
    }
    if (field_time_parse_count(text, DAY_S * VV_NS_PER_S, r->dates, out, err) < 0) {
        return vv_error_code(err);
    }
    const int64_t ns = (out->time.tv_nsec + VV_NS_PER_MS / 2) / VV_NS_PER_MS * VV_NS_PER_MS;
    out->time.tv_sec += ns / VV_NS_PER_S - (int64_t)EXCEL_1970 * DAY_S;
    out->time.tv_nsec = ns % VV_NS_PER_S;
    return 0;
}

int version_read(struct version_reader *r, vv_slice text, uint64_t line, struct field_time *out,
                 vv_error *err) {
    static const int64_t unit_ns[] = {[NUMBER_S] = VV_NS_PER_S,
                                      [NUMBER_MS] = VV_NS_PER_MS,
                                      [NUMBER_US] = VV_NS_PER_US,
                                      [NUMBER_NS] = 1};
    if (r->unit == NUMBER_EXCEL) return read_excel(r, text, out, err);
    if (unit_ns[r->unit]) return field_time_parse_count(text, unit_ns[r->unit], r->dates, out, err);
    const int rc = field_time_parse(text, r->dates, out, err);
    if (rc == 0 && !out->is_time && r->unit == NUMBER_UNSTATED) note_number(r, out->number, line);
    if (rc != -EDOM) return rc;
    const vv_error cause = *err;
    return vv_fail(err, -EINVAL,
                   "%.200s; give " UNIX_CHOICES " if it is a Unix time, or --version-unit excel if "
                   "it is a spreadsheet's date",
                   cause.msg);
}

bool version_guess_unit(int64_t number, enum varve_unit *out) {
    for (enum varve_unit unit = 0; unit < VV_COUNT(unit_names); unit++) {
        const int64_t seconds = number / (VV_NS_PER_S / version_unit_ns(unit));
        if (seconds < FIRST_UNIX_S || seconds >= END_UNIX_S) continue;
        *out = unit;
        return true;
    }
    return false;
}

static int refuse_digit_date(int64_t number, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "%" PRId64 " could be a date without its dashes; give --date-order ymd if it "
                   "is, " UNIX_CHOICES " for a Unix time, or " PLAIN_CHOICE,
                   number);
}

int version_check_unit(const struct version_reader *r, const struct field_time *when,
                       const struct varve_family *family, vv_error *err) {
    if (r->unit != NUMBER_UNSTATED || when->is_time) return 0;
    const int64_t size = imaxabs(when->number);
    enum varve_unit unit;
    const bool has_unit = version_guess_unit(size, &unit);
    if (size < FIRST_UNIX_S || (has_unit && unit == family->version_unit)) return 0;
    if (is_digit_date(when->number)) return refuse_digit_date(when->number, err);
    return vv_fail(err, -EINVAL,
                   "%" PRId64
                   " could be a Unix time in %s, and family '%.60s' counts %s; give " UNIX_CHOICES
                   ", or " PLAIN_CHOICE,
                   when->number, has_unit ? unit_names[unit] : "several units", family->name,
                   unit_names[family->version_unit]);
}

int version_check_column(const struct version_reader *r, vv_error *err) {
    if (!r->first_line || (r->has_no_excel_date && r->has_no_digit_date)) return 0;
    if (r->has_no_excel_date) {
        refuse_digit_date(r->first_number, err);
    } else {
        vv_error_set(err, -EINVAL,
                     "%" PRId64 " could be a spreadsheet's date; give --version-unit excel if it "
                     "is, or " PLAIN_CHOICE,
                     r->first_number);
    }
    return vv_wrap(err, "line %" PRIu64 ": version column", r->first_line);
}

int version_convert(const struct field_time *when, const struct varve_family *family,
                    struct version *out, vv_error *err) {
    const enum varve_unit unit = family->version_unit;
    out->dropped_ns = when->is_time ? (uint32_t)(when->time.tv_nsec % version_unit_ns(unit)) : 0;
    if (field_time_in_unit(when, unit, &out->number)) return 0;
    return vv_fail(err, -EINVAL,
                   "the time is too far from 1970 for family '%.60s', which counts %s",
                   family->name, unit_names[unit]);
}

enum varve_unit version_unit_for(enum number_unit unit) {
    return unit == NUMBER_US ? VARVE_UNIT_US : unit == NUMBER_NS ? VARVE_UNIT_NS : VARVE_UNIT_MS;
}
