/* What happened at and below a path, in order of time. paths.h has the conventions. */
#pragma once

#include "fs/history/paths.h"

enum log_event_kind {
    EVENT_EXISTED, /* It was there at the oldest time that retention has kept. */
    EVENT_CREATED, /* Or linked. */
    EVENT_SAVED,   /* Or another file took its place; if by a rename, from old_path. */
    EVENT_WRITTEN, /* The last of some writes that no save followed. */
    EVENT_ATTRIBUTES,
    EVENT_RENAMED, /* For a directory, one event stands for all that it holds. */
    EVENT_DELETED,
};

struct log_event {
    int64_t time; /* The first readable time that shows it. */
    enum log_event_kind kind;
    const char *path;     /* At that time. */
    const char *old_path; /* Of a rename, else NULL. One of the two may be outside the log's. */
    struct fs_attr attr;  /* At that time; for EVENT_DELETED, just before. */
};

typedef int log_event_visitor(void *context, const struct log_event *event);

/* Visits the events later than `since`, which need not be readable and may be 0. Each version of a
 * file has an event at its time. */
int history_log(const struct rows *rows, const char *path, int64_t since, log_event_visitor *visit,
                void *context, vv_error *err);
