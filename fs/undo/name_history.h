/* Which inodes have had a name in one directory. The caller pins the directory's time, and
 * fs/history/paths.h has the other conventions. */
#pragma once

#include "fs/history/history.h"

struct name_holder {
    struct fs_name name;
    uint64_t id;
    uint32_t type; /* The S_IFMT bits. */
    struct period period;
};

typedef int name_holder_visitor(void *context, const struct name_holder *holder, vv_error *err);

/* Visits the holders of one name, newest first. */
int name_history_scan(const struct rows *rows, struct fs_ref dir, const char *name,
                      struct period within, name_holder_visitor *visit, void *context,
                      vv_error *err);

/* The same for each of the directory's names. */
int name_history_scan_directory(const struct rows *rows, struct fs_ref dir, struct period within,
                                name_holder_visitor *visit, void *context, vv_error *err);
