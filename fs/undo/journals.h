/* An SQLite database keeps part of its content in files beside it. Restored alone, it would lack
 * what its journal held then, and have today's journal replayed onto it. */
#ifndef VARVE_FS_UNDO_JOURNALS_H
#define VARVE_FS_UNDO_JOURNALS_H

#include "fs/history/compare.h"

/* Returns the suffixes that make its journals' names from the file's, up to a NULL. There are none
 * unless it can be read, and is a database. The caller pins its time. */
const char *const *journals_of(const struct rows *rows, const struct inode_version *file);

#endif
