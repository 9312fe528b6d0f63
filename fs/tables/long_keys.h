/* Finds the key that a shortened name stands for. Nothing is stored: it is one that was listed
 * lately, or else one of the directory's keys that start alike. */
#ifndef VARVE_FS_TABLES_LONG_KEYS_H
#define VARVE_FS_TABLES_LONG_KEYS_H

#include "fs/tables/table_location.h"

void long_keys_note(struct tables *t, vv_slice key);

/* Replaces the key's start, in `key`, by all of it; or gives -ENOENT. `dir` is where `path` leads.
 */
int long_keys_find(const struct table_location *dir, struct table_path *path,
                   struct visibility visibility, struct cache_key digest, struct buf *key);

#endif
