/* The ignore rules of an adoption, and the directories that the user may want rules for. */
#pragma once

#include "fs/core/fs.h"
#include "tools/common/progress.h"

struct globs {
    const char **at;
    size_t len;
};

bool globs_match(struct globs globs, const char *name);

/* Makes these the filesystem's only rules. An interrupted adoption may have set others. */
int ignoring_set_rules(struct fs *fs, struct globs globs, vv_error *err);

/* ---- Directories that tools fill, and can fill again ---- */

enum {
    GENERATED_NAMES = 12
};

/* What directories of each such name hold. Start it zeroed. */
struct generated {
    struct generated_count {
        uint64_t directories;
        struct amount amount;
    } by_name[GENERATED_NAMES];
};

/* NULL unless it is such a name. */
struct generated_count *generated_find(struct generated *found, const char *name);

/* Names them on standard error, with the command that would ignore them in the mount on `dir`. */
void generated_point_out(const struct generated *found, const char *dir);
