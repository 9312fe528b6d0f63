/* What happened at and below a path, in order of time. paths.h has the conventions. */
#pragma once

#include "fs/history/exclude_globs.h"
#include "fs/history/paths.h"
#include "fs/history/visibility.h"
#include "fs/history/who.h"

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
    uint64_t id;
    bool is_directory;
    uint64_t size;  /* At that time; for EVENT_DELETED, just before. May be SIZE_HIDDEN. */
    uint32_t actor; /* 0 if it is not known. */
};

typedef int log_event_visitor(void *context, const struct log_event *event);

struct log_request {
    const char *path;
    /* Its times need not be readable. Where somebody else has written to a file after a chosen
     * actor, and before it was saved, the chosen one's writes are an EVENT_WRITTEN. */
    struct who who;
    const struct excludes *excludes; /* May be NULL. */
    bool only_deletions;
    log_event_visitor *visit;
    void *context;
    /* A file that is renamed from or to a hidden name is created or deleted. Of one whose
     * attributes are hidden, only the changes of its names are events. */
    struct visibility visibility;
};

/* Each version of a file has an event at its time. */
int history_log(const struct rows *rows, const struct log_request *request, vv_error *err);
