/* One open cell: the value that it reads, and the buffer of writes that it has yet to put. */
#pragma once

#include "fs/tables/cell_value.h"
#include "fs/tables/resolved_path.h"

enum file_state {
    FILE_NAMED,
    FILE_UNLINKED, /* What is written goes nowhere. */
    FILE_MOVED,    /* Writing is -ESTALE. */
};

enum buffer_kind {
    BUFFER_NONE,
    BUFFER_SUFFIX, /* To append, atomically, so that appenders lose nothing of each other's. */
    BUFFER_VALUE,
};

/* A caller, remembered beyond its request. */
struct opener {
    uid_t uid;
    pid_t thread;
    gid_t group; /* The family's, at the time. */
    enum membership membership;
};

struct table_file {
    struct link in_tables; /* Guarded by tables.mu, like the next. */
    struct link in_path;
    struct resolved_path resolved;
    struct opener opener;
    struct hold_ref hold;
    int flags;

    /* These are atomic, so that a thread that holds only tables.mu can read them. */
    atomic_bool is_opening; /* The kernel may yet send its O_TRUNC. */
    atomic_bool is_changed; /* Since the last put. */
    _Atomic enum file_state state;
    _Atomic uint64_t size;

    pthread_mutex_t mu; /* Guards the rest. */
    struct value base;
    enum buffer_kind kind;
    struct buf buffer;
    bool is_written;
    bool is_tried;   /* A put has been tried since the last change. */
    uint64_t writer; /* Who has written since then: 0 for nobody, or SEVERAL_WRITERS. */
    int failure;
};

/* Takes the resolved path over, also when it fails. `has_buffer` says whether another file on the
 * cell has one. The new file is in no list. */
int table_file_new(struct resolved_path s, struct caller caller, int flags, bool has_buffer,
                   struct table_file **out);
void table_file_free(struct table_file *f); /* Puts nothing. It must be in no list. */

/* The put that table_file_close describes. */
void table_file_put_last(struct table_file *f);
