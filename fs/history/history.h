/* Scans of the filesystem's history, in terms of the times that retention has kept readable. The
 * other files of this folder, purge and fsck are built on these. The scans and history_get_attr are
 * cancellation points (base/cancel.h). */
#pragma once

#include "fs/history/paths.h"

#define ALL_TIME ((struct period){1, VARVE_FOREVER})

/* A time that stays readable. Start it zeroed. */
struct moment {
    int64_t time;
    struct varve_pin *pin;
};

/* VARVE_PRESENT pins the last commit. */
int moment_pin(const struct rows *rows, int64_t time, struct moment *out, vv_error *err);

/* Pins what `nearest`, one of the two below, makes of the time. Returns 0 if that is 0, else 1. */
int moment_pin_nearest(const struct rows *rows, int64_t (*nearest)(const struct rows *, int64_t),
                       int64_t time, struct moment *out, vv_error *err);
void moment_unpin(struct moment *moment);

/* The first readable time at or after `time`. */
int64_t moment_from(const struct rows *rows, int64_t time);

/* The last readable time strictly before `time`, or 0. */
int64_t moment_before(const struct rows *rows, int64_t time);

/* The last readable time of a period that is known up to `as_of`. */
static inline int64_t period_last(const struct rows *rows, struct period period, int64_t as_of) {
    return period.until > as_of ? as_of : moment_before(rows, period.until);
}

struct period_range { /* Indexes. */
    size_t first;
    size_t end;
};

/* Of periods that are in order and apart: those that share some time with `period`. */
struct period_range periods_overlapping(const struct period *periods, size_t count,
                                        struct period period);

/* Puts periods in order, and joins those that meet. Returns how many are left. */
size_t periods_merge(struct period *periods, size_t count);

/* The part of `period` from the start to the end of such a range, which is not empty. */
static inline struct period periods_clip(const struct period *periods, struct period_range range,
                                         struct period period) {
    return (struct period){VV_MAX(period.from, periods[range.first].from),
                           VV_MIN(period.until, periods[range.end - 1].until)};
}

/* Which cells to go through, and as known when. */
struct history_query {
    struct varve_query cells; /* Its as_of is pinned by the caller. */
    bool one_column;          /* So that the scan can end at the first cell that is too old. */
    struct period within;
    bool with_purged; /* Also the entries that a purge had to leave in their rows. */
};

/* `period` is the part of `within` in which the cell was visible. A non-zero result ends the scan
 * and is returned. */
typedef int history_visitor(void *context, const struct varve_cell *cell, struct period period,
                            vv_error *err);

/* Visits each cell that a readable time within the period shows; a column's newest first. */
int history_scan(const struct rows *rows, const struct history_query *query, history_visitor *visit,
                 void *context, vv_error *err);

/* history_scan, a cell at a time. Its fields are private, and it may be moved. Close it even if
 * opening has failed. history_cursor_next returns 1 for a cell, and 0 at the end. */
struct history_cursor {
    const struct rows *rows;
    struct varve_scan *scan;
    struct period within;
    struct moment last;
    bool one_column;
    bool with_purged;
};

int history_cursor_open(const struct rows *rows, const struct history_query *query,
                        struct history_cursor *out, vv_error *err);
int history_cursor_next(struct history_cursor *c, struct varve_cell *cell, struct period *period,
                        vv_error *err);
void history_cursor_close(struct history_cursor *c);

/* history_scan for some families of an inode, and for one of its meta columns. */
int history_scan_inode(const struct rows *rows, struct fs_ref file, uint64_t families,
                       struct period within, history_visitor *visit, void *context, vv_error *err);
int history_scan_meta(const struct rows *rows, struct fs_ref file, const char *qualifier,
                      struct period within, history_visitor *visit, void *context, vv_error *err);

/* Visits the rows of those families that may differ between two times, which the caller pins; once
 * for each family. */
typedef int history_row_visitor(void *context, const struct varve_column *changed, vv_error *err);
int history_list_changes(const struct rows *rows, uint64_t families, int64_t since, int64_t as_of,
                         history_row_visitor *visit, void *context, vv_error *err);

/* Returns whether anything was committed to a family of the inode between the two times. */
int history_has_changed(const struct rows *rows, struct fs_ref file, int64_t other_time,
                        enum rows_family family, vv_error *err);

/* Of an inode that has a name at that time, so that it is damage if there are none. */
int history_get_attr(const struct rows *rows, struct fs_ref file, struct fs_attr *out,
                     vv_error *err);

/* Returns 1 and what the name led to, or 0. A directory of 0 holds nothing. */
int history_look_up(const struct rows *rows, struct fs_name name, int64_t as_of,
                    struct fs_attr *out, vv_error *err);
