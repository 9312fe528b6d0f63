/* Scans the keys that a directory of .tables holds: rows, qualifiers, or in .versions the puts to a
 * column. */
#pragma once

#include "fs/tables/table_location.h"

/* The cells at and below a location, with lengths_only. Above a family, only those in `families`.
 * Borrows `at`. */
struct varve_query keys_query(const struct table_location *at, uint64_t families);

/* A non-zero result ends the visit, and is returned. */
typedef int key_visitor(void *context, vv_slice key);

/* Visits each key once, in order, from `from` on. Only visible cells count. */
int keys_visit(const struct table_location *dir, struct visibility visibility, vv_slice from,
               key_visitor *visit, void *context);

/* Returns 1 if a row, family or column has a visible cell, and 0 if not. `path` may be NULL. It
 * remembers where the last one was, or deleting a wide row in order would take quadratic time. */
int keys_exist(const struct table_location *at, struct table_path *path,
               struct visibility visibility);

/* ---- Keys that are too long for a name ---- */

/* Finds the key that a shortened name stands for. Nothing is stored: it is one that was listed
 * lately, or else one of the directory's keys that start alike. */

void long_keys_note(struct tables *t, vv_slice key);

/* Replaces the key's start, in `key`, by all of it; or gives -ENOENT. `dir` is where `path` leads.
 */
int long_keys_find(const struct table_location *dir, struct table_path *path,
                   struct visibility visibility, struct cache_key digest, struct buf *key);
