/* The policies of directories and the ignore rules, as answers show them. */
#pragma once

#include "base/vec.h"
#include "fs/core/rows.h"
#include "fs/views/access_cache.h"
#include "fuse/daemon/requests/reply_stream.h"

/* Start it zeroed, and free it whatever the outcome. */
struct directory_rules {
    Wire__DirectoryRules message;
    VEC(Wire__DirectoryPolicy *) policies; /* In order of path. */
    VEC(char *) ignored;
};

int directory_rules_read(struct varve *db, struct directory_rules *out, vv_error *err);
void directory_rules_free(struct directory_rules *rules);

/* Tells the user where, at or below the path, history is not kept as the store's policy says. */
int directory_rules_explain(const struct rows *rows, struct access_cache *access, const char *path,
                            struct reply_stream *out);
