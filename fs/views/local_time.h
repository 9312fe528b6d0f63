/* Fills in what a date leaves open, from the process's time zone and from the present. */
#pragma once

#include "base/date.h"

/* Gives the seconds since 1970. A time without a zone is local. One that recurs, such as "06:16",
 * "monday" or "4 March", is the last that has come by `now`. -EINVAL, which quotes `text`, if there
 * is no such time or summer time repeats it. */
int local_time_resolve(const char *text, const struct date_fields *date, time_t now, time_t *out,
                       vv_error *err);
