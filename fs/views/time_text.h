/* How times and snapshots are written, in paths and in flags alike. */
#pragma once

#include "base/error.h"

#define TIME_TEXT_SIZE sizeof "2026-12-25T17-30-05.123456789Z"

enum time_kind {
    TIME_ABSOLUTE,
    TIME_RELATIVE,  /* "yesterday", "10m-ago" */
    TIME_RECURRING, /* "today", "06:16", "4 March": on the system's clock, but not for good. */
    TIME_NOW,       /* Relative too. Commit buffered writes before taking the `now` that it gets. */
};

struct parsed_time {
    enum time_kind kind;
    int64_t ns; /* Since 1970. Always positive, so it is never mistaken for VARVE_PRESENT. */
};

/* Returns 1 and the time, or 0 if `text` is not written like one. Text that is written like a time
 * but names none, or several, is -EINVAL, or -ERANGE if it is not between 1970 and 2262. `now` is
 * on the system's clock. The future is for the caller to refuse. */
int time_parse(const char *text, int64_t now, struct parsed_time *out, vv_error *err);

int64_t time_system_now(void);

/* Whether `text` has one of the forms that no snapshot can have as its name, so that a script can
 * rely on them: ISO 8601, @SECONDS, now, yesterday, and 10m-ago and its like. Under any other text,
 * look for a snapshot first, whatever time_parse makes of it. */
bool time_is_reserved(const char *text);

/* Whether `text` is a single word that is likelier a snapshot's name than a time, such as monday,
 * noon, 2h or 25.12.2026. If that snapshot is missing, `test -d` must not find it, and a restore
 * must not take something else. So only commands that change nothing read these as times. */
bool time_is_bare_word(const char *text);

/* The canonical form, which sorts by time. `ns` is not negative. */
void time_format(int64_t ns, char out[static TIME_TEXT_SIZE]);

/* Whether `text`, which was parsed as `ns`, is that form. It alone is on the store's clock; the
 * other absolute ones are on the system's. */
bool time_is_canonical(const char *text, int64_t ns);

/* Accepts a name that can be a file's and is not reserved. -EINVAL or -ENAMETOOLONG. */
int snapshot_name_check(const char *name, vv_error *err);
