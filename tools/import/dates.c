#include "tools/import/dates.h"

#include <stdio.h>

#include "base/date.h"

static int refuse_order(const char *text, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "'%s' could have the day or the month first; give --date-order dmy or mdy",
                   text);
}

int date_check_assumption(const struct date_style *style, vv_error *err) {
    const bool is_open = style->order == DATE_ORDER_UNKNOWN && *style->assumed;
    return is_open ? refuse_order(style->assumed, err) : 0;
}

static int settle_order(const char *text, struct date_style *style, struct date_fields *r,
                        vv_error *err) {
    if (!r->could_swap || r->day == r->month) return 0;
    /* Where dots are written, the day comes first. */
    if (r->has_dots && !style->is_stated) return 0;
    if (style->order == DATE_ORDER_YMD) return refuse_order(text, err);
    const enum date_order only = r->day > DATE_MONTHS     ? DATE_ORDER_DMY
                                 : r->month > DATE_MONTHS ? DATE_ORDER_MDY
                                                          : DATE_ORDER_UNKNOWN;
    if (style->order == DATE_ORDER_UNKNOWN) {
        style->order = only;
        if (only == DATE_ORDER_MDY && *style->assumed) {
            return vv_fail(err, -ERESTART, "'%s' has the month first", text);
        }
        if (only == DATE_ORDER_UNKNOWN && !*style->assumed) {
            snprintf(style->assumed, sizeof style->assumed, "%s", text);
        }
    }
    if (only != DATE_ORDER_UNKNOWN && only != style->order) {
        return vv_fail(err, -EINVAL, "'%s' is no date with the %s first, as %s", text,
                       style->order == DATE_ORDER_DMY ? "day" : "month",
                       style->is_stated ? "--date-order says" : "other lines have it");
    }
    if (style->order == DATE_ORDER_MDY) date_swap_day_and_month(r);
    return 0;
}

int date_parse(const char *text, struct date_style *style, struct timespec *out, vv_error *err) {
    struct date_fields r;
    /* What "today" or "4 March" means depends on when the file was written. */
    if (!date_scan(text, &r) || !r.has_year) return 0;
    time_t seconds = 0;
    if (date_check_zone(text, &r, err) < 0 ||
        (!r.has_short_year && settle_order(text, style, &r, err) < 0) ||
        date_to_seconds(text, &r, &seconds, err) < 0)
        return vv_error_code(err);
    *out = (struct timespec){seconds - r.offset_s, r.ns};
    return 1;
}
