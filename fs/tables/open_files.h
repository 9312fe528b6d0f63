/* The lists of the files that are open on each cell. Until they are put, their writes count for the
 * cell's existence and size. */
#pragma once

#include "fs/tables/cell_file.h"
#include "fs/tables/resolved_path.h"

struct open_files {
    bool is_open;
    bool has_buffer;         /* One has changes that are yet to be put. */
    bool has_callers_buffer; /* And the caller's thread opened that one. */
    uint64_t size;           /* As the caller's buffer has it, or else the newest file. */
};

struct open_files open_files_summary(const struct resolved_path *cell, struct caller caller);

/* Gives a node's attributes, counting buffered writes; or -ENOENT for a file that is not there. */
int resolved_path_describe(const struct resolved_path *s, struct caller caller, struct node *out);

/* Opens a cell and lists the new file. Takes the resolved path over, also when it fails. */
int open_files_add(struct resolved_path s, struct caller caller, int flags,
                   struct table_file **out);

/* Closes a file without putting what was written to it. */
void open_files_discard(struct table_file *f);

/* Tells the cell's open files that it has been removed or moved. */
void open_files_detach(const struct resolved_path *cell, enum file_state state);

void open_files_abandon(struct tables *t); /* Closes them all, and puts nothing. */

/* After a cell has been removed: its directories last until rmdir, as programs expect. */
void resolved_path_vacate(const struct resolved_path *cell, struct caller caller);
