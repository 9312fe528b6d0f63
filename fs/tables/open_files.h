/* What the rest of the folder needs of the files that are open on a cell. */
#ifndef VARVE_FS_TABLES_OPEN_FILES_H
#define VARVE_FS_TABLES_OPEN_FILES_H

#include "fs/tables/cell_file.h"

struct open_files {
    bool is_open;
    bool has_draft;     /* One has changes that are yet to be put. */
    bool has_own_draft; /* And the caller's thread opened it. */
    uint64_t size;      /* As the caller's draft has it, or else the newest file. */
};

struct open_files files_survey(const struct resolved_path *cell, struct caller caller);

/* Its attributes, drafts included, or -ENOENT for a file that is not there. */
int resolved_path_describe(const struct resolved_path *s, struct caller caller, struct node *out);

void files_detach(const struct resolved_path *cell, enum file_fate fate);

void files_abandon(struct tables *t); /* Closes them all, and puts nothing. */

#endif
