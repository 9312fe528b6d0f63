/* A TIME that a user has typed. The command parses it, in its own time zone. The store's owner then
 * maps it to the store's clock, or says why the store cannot show it. */
#pragma once

#include "fs/core/rows.h"
#include "fuse/daemon/requests/reply_stream.h"
#include "rpc/framing.h"

enum user_time_use {
    USER_TIME_TO_READ,
    USER_TIME_TO_CHANGE, /* A bare word, such as "monday", can then only be a snapshot's name. */
};

/* Fills `room`, which borrows `text`, and points a request's field at it. Whatever is not spelled
 * like a time is a snapshot's name, and a snapshot wins over a time that is spelled like its name.
 * A NULL `text` leaves the field unset. */
int user_time_parse(const char *text, enum user_time_use use, Wire__When *room, Wire__When **field,
                    vv_error *err);

/* The time need not be readable, and is 0 if it is before 1970. The future is refused. */
int user_time_resolve(struct varve *db, const Wire__When *when, int64_t *time, vv_error *err);

/* Tells the user which time `when` resolved to. */
int user_time_announce(const Wire__When *when, int64_t time, struct reply_stream *out);

/* Returns 1 if the start of a period is before the store was made, and has then told
 * the user that the period starts with the store. */
int user_time_announce_if_early(struct varve *db, const Wire__When *when, struct reply_stream *out);

/* A time whose tree can never change, and which stays readable until varve_unpin. */
struct pinned_time {
    int64_t time;
    bool is_nearest; /* The one asked for has been thinned, and this is the last kept before it. */
    struct varve_pin *pin;
};

/* With a `remedy`, a time that has been thinned is refused with that advice. */
int user_time_pin(struct varve *db, const Wire__When *when, const char *remedy,
                  struct pinned_time *out, vv_error *err);

/* The same, but by the table's retention policy, which may differ from the store's. */
int user_time_pin_for_table(struct varve *db, const struct varve_table *table,
                            const Wire__When *when, const char *remedy, struct pinned_time *out,
                            vv_error *err);

/* The same for a tree, and tells the user. Start `held` zeroed, and unpin it whatever the outcome.
 */
int user_time_pin_and_announce(const struct rows *rows, const Wire__When *when, const char *remedy,
                               struct pinned_time *held, struct reply_stream *out);
