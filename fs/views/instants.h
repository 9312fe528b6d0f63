/* Resolves a time as a user writes it, or a snapshot's name, to a time at which the tree can be
 * read. */
#pragma once

#include "fs/core/fs.h"
#include "fs/views/time_text.h"

struct instant {
    int64_t time;  /* What it shows can never change. */
    bool is_exact; /* Otherwise it is the nearest before the one that was asked for. */
};

/* Ensures that no later commit can get a time up to *time, as varve_fix_past does. For a time after
 * the last commit that takes a write. If the store cannot take one, *time becomes that of the last
 * commit, which shows the same tree. */
int instant_fix(struct varve *db, int64_t *time, vv_error *err);

/* Returns whether `text` is the name of a snapshot, and then its time, unless the text is reserved
 * for times. */
int instant_find_snapshot(struct varve *db, const char *text, int64_t *time, vv_error *err);

/* As time_parse, but 0 also for a bare word, and for a snapshot's name that reads as a time. For a
 * relative time, out->ns is the age. */
int instant_parse(struct varve *db, const char *text, struct parsed_time *out, vv_error *err);

/* -ERANGE says why there is none: the future, or before the store or its retained history. It may
 * also fail as in time_parse, or be -ENOENT. */
int instant_find(struct fs *fs, const char *text, struct instant *out, vv_error *err);

/* instant_find, and pins the time so that it stays readable. */
int instant_pin(struct fs *fs, const char *text, int64_t *time, struct varve_pin **out,
                vv_error *err);
