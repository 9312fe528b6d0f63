/* Groups a log's events into bursts: what one user did with one command, or in one run, without a
 * long pause. One thread at a time. */
#pragma once

#include "fs/history/log.h"

#define BURST_MAX_PAUSE_NS VV_NS_PER_MINUTE
#define BURST_MAX_NS VV_NS_PER_HOUR /* Later bursts wait in memory for an earlier one to end. */

struct burst {
    int64_t first;
    int64_t last;
    bool has_actor;
    uint32_t uid;
    uint32_t run;
    bool is_after_exit;
    const char *program; /* NULL in a run, or if it is not known. */
    uint64_t counts[EVENT_DELETED + 1];
    const char *path; /* The longest that all the events are at or below. */
    bool is_directory;
};

typedef int burst_visitor(void *context, const struct burst *burst);

/* Visits the bursts in order of their first events; the request's own visitor is not used. A
 * command is a program that was started from a shell, or from one of the programs of `asker`. */
int history_log_bursts(const struct rows *rows, const struct log_request *request,
                       const struct actor *asker, burst_visitor *visit, void *context,
                       vv_error *err);
