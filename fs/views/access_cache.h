/* The rules of access.h, for a request that asks about many files. It remembers, in bounded memory,
 * what they came to for each directory and for how long, so a question costs the same at any depth.
 * A directory's present permissions may be those of the first time that it was asked about.
 *
 * One thread at a time. The caller pins each time. A NULL cache allows everything. */
#pragma once

#include "fs/history/visibility.h"
#include "fs/views/access.h"

struct access_cache;

/* `path` is one that the caller has named, and so knows without listing the directories on the way.
 * Borrows it, the rules and the caller. Sets *out to NULL for the owner and root. */
int access_cache_open(const struct access_rules *rules, struct caller caller, const char *path,
                      struct access_cache **out, vv_error *err);
void access_cache_close(struct access_cache *cache);

/* Goes on to another path that the caller has named. */
void access_cache_set_path(struct access_cache *cache, const char *path);

/* As visibility_ask. Outside the rules' top nothing is visible but the names on the way to it. */
int access_cache_ask(struct access_cache *cache, struct fs_name name, struct fs_ref file,
                     unsigned parts, vv_error *err);

/* As visibility_ask_path. */
int access_cache_ask_path(struct access_cache *cache, const char *path, int64_t as_of,
                          unsigned parts, vv_error *err);

/* The same for an inode, by the first of its names that shows all of the parts; else 0. */
int access_cache_ask_inode(struct access_cache *cache, struct fs_ref file, unsigned parts,
                           vv_error *err);

struct visibility access_cache_visibility(struct access_cache *cache);
