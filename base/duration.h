/* Lengths of time, as people write them: 90s, 1h30m, 1.5h, 7days, "an hour", "2 weeks, 3 days". A
 * day has 24 hours, a month 30 days, and a year 365. */
#pragma once

#include "base/error.h"

/* Returns 1 and the length, which is INT64_MAX if it is any longer; or 0 if `text` is not written
 * like one. -EINVAL if it could mean several. Pass it through text_normalize_spaces first. */
int duration_scan(const char *text, int64_t *ns, vv_error *err);

/* How long something is kept: a whole number of seconds, which may be 0, or VARVE_FOREVER. */
int duration_parse(const char *text, int64_t *ns, vv_error *err);

struct duration_text {
    char text[sizeof "-9223372036854775808s"];
};

/* As duration_parse reads it, in the largest unit up to days that divides it. */
struct duration_text duration_format(int64_t ns);
