/* Paths that another user has named. What they are told must be the same whether a path is hidden
 * from them or has never existed. A NULL cache is the owner's. */
#pragma once

#include "fs/views/access_cache.h"
#include "fuse/daemon/requests/reply_stream.h"

/* Returns the path_kinds that the caller can tell that the path has been. */
int visible_path_kinds(struct access_cache *cache, const struct rows *rows, const char *path,
                       vv_error *err);

/* The same, but fails if there are none: with -EACCES if the way to it is closed now. */
int visible_path_require(struct access_cache *cache, const struct rows *rows, const char *path,
                         vv_error *err);

/* As access_cache_ask_path, at the last commit. */
int visible_path_ask_now(struct access_cache *cache, const struct rows *rows, const char *path,
                         unsigned parts, vv_error *err);

/* A directory that the caller may not list must not pass for one in which nothing has happened. */
int visible_path_warn_if_closed(struct access_cache *cache, const struct rows *rows,
                                const char *path, struct reply_stream *out);
