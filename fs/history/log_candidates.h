/* The first half of a log: what happened to each inode that may have been at or below the path. A
 * candidate knows only a directory and a name; log.c finds its path, and so whether it counts. */
#pragma once

#include "fs/history/dir_links.h"
#include "fs/history/log.h"
#include "fs/history/retained.h"
#include "fs/history/who_window.h"

enum candidate_kind { /* In the order in which those of one inode and time come. */
    CANDIDATE_LEFT,
    CANDIDATE_ARRIVED,
    CANDIDATE_SAVED,
    CANDIDATE_WRITTEN,
    CANDIDATE_ATTRIBUTES,
};

struct candidate {
    int64_t time;
    int64_t before; /* The last time before it that the inode has kept, or 0. */
    uint64_t id;
    enum candidate_kind kind;
    struct fs_name name;
    /* Of a rename, its other end; else a directory of 0. It equals `name` if a directory above the
     * log's path was renamed. */
    struct fs_name far_name;
    bool is_directory;
    uint64_t size;
    uint32_t actor;
};

/* A non-zero result ends the listing and is returned. */
typedef int candidate_visitor(void *context, const struct candidate *candidate, vv_error *err);

/* Visits those within the window, in order of time. */
int candidates_list(const struct log_request *request, struct who_window *window,
                    struct dir_links *links, struct retained *retained, candidate_visitor *visit,
                    void *context, vv_error *err);
