/* Remembers which path each node of .tables stands for. As in fs/views/dynamic_nodes.h, an id is a
 * hash of the path, and the paths used least recently are forgotten. A path holds only names and
 * keys, so it outlasts any change to the store. Any thread may call anything. */
#pragma once

#include <stdatomic.h>

#include "base/cache.h"
#include "fs/views/node.h"

enum level {
    LEVEL_TABLES,
    LEVEL_TABLE_LINK, /* A symlink, for a table that has not kept the view's time. */
    LEVEL_TABLE,
    LEVEL_TIMES,     /* .at */
    LEVEL_TIME_LINK, /* .at/<time>, as a symlink if that time has been thinned */
    LEVEL_TIME,      /* .at/<time> */
    LEVEL_PREFIXES,  /* .prefix */
    LEVEL_PREFIX,    /* .prefix/<p> */
    LEVEL_RANGES,    /* .range */
    LEVEL_FROM,      /* .range/<from> */
    LEVEL_TO,        /* .range/<from>/<to> */
    LEVEL_ROW,
    LEVEL_FAMILY,
    LEVEL_CELL,
    LEVEL_COLUMN,  /* In .versions: a directory for a column. */
    LEVEL_VERSION, /* In .versions: one put to that column. */
};

/* Which .tables a path is in. */
struct origin {
    uint64_t dir; /* The node that holds it. */
    int64_t time;
};

/* The start of a qualifier that a row or family has had. Start it zeroed. */
struct qualifier_hint {
    uint8_t len;
    uint8_t bytes[47];
};

struct table_path {
    struct cache_item item;
    struct cache *cache;
    uint64_t id;
    struct table_path *parent; /* NULL for .tables itself. */
    struct origin origin;
    enum level level;
    vv_slice key; /* A NUL follows it. */

    atomic_bool is_kept;    /* A row or family that can be entered though it has no cells. */
    atomic_uint generation; /* Raised by rmdir, or the kernel would not use the node again. */

    /* Guarded by tables.mu. */
    struct link files;              /* Those open on it, oldest first. */
    struct cache_key last_long_key; /* Where the search for the next one starts. */
    struct qualifier_hint hint;
    uint64_t backup_id;  /* Unless 0, the cell was moved aside to that node, */
    pid_t backup_thread; /* by this thread. */
};

/* Rows come in millions, and must not push out a working directory above them. */
struct paths {
    struct cache *above_rows;
    struct cache *from_rows;
};

int paths_open(struct paths *all, vv_error *err); /* Start it zeroed, and close it either way. */
void paths_close(struct paths *all);              /* No path may be held. */

uint32_t level_type(enum level level); /* The S_IFMT bits. */

uint64_t path_id(uint64_t parent, const char *name, enum level level);

/* These three return a path that is held until path_release, or NULL. */
struct table_path *path_find(const struct paths *all, uint64_t id);
struct table_path *path_add_origin(const struct paths *all, struct origin origin, const char *name);
struct table_path *path_add(const struct paths *all, struct table_path *parent, const char *name,
                            enum level level, vv_slice key);

void path_release(struct table_path *path); /* Accepts NULL. */
