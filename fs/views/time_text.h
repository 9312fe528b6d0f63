/* How times and snapshots are written, in paths and in flags alike. */
#pragma once

#include "base/error.h"

#define TIME_TEXT_SIZE sizeof "2026-12-25T17-30-05.123456789Z"

enum time_kind {
    TIME_ABSOLUTE,
    TIME_RELATIVE, /* "yesterday", "10m-ago" */
    TIME_NOW,      /* Relative too. Commit buffered writes before taking the `now` that it gets. */
};

struct parsed_time {
    enum time_kind kind;
    int64_t ns; /* Since 1970. Always positive, so it is never mistaken for VARVE_PRESENT. */
};

/* Returns 1 and the time, or 0 if `text` is not written like one. Text that is written like a time
 * but names none is -EINVAL (no such date, or a local time that summer time skips or repeats) or
 * -ERANGE (not between 1970 and 2262). The future is for the caller to refuse. */
int time_parse(const char *text, int64_t now, struct parsed_time *out, vv_error *err);

/* The canonical form, which sorts by time. `ns` is not negative. */
void time_format(int64_t ns, char out[static TIME_TEXT_SIZE]);

/* Whether `text`, which was parsed as `ns`, is that form. It alone is on the store's clock; the
 * other absolute ones are on the system's. */
bool time_is_canonical(const char *text, int64_t ns);

/* Accepts a name that can be a file's and is not written like a time. -EINVAL or -ENAMETOOLONG. */
int snapshot_name_check(const char *name, vv_error *err);
