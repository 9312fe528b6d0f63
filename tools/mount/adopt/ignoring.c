#include "tools/mount/adopt/ignoring.h"

#include <stdio.h>

#include "base/buf.h"
#include "base/size.h"
#include "fs/history/dir_policies.h"
#include "fs/history/retained.h"
#include "table/system_tables.h"
#include "tools/common/output.h"

bool globs_match(struct globs globs, const char *name) {
    for (size_t i = 0; i < globs.len; i++)
        if (ignore_glob_matches(globs.at[i], name)) return true;
    return false;
}

static bool has_glob(struct globs globs, const char *glob) {
    for (size_t i = 0; i < globs.len; i++)
        if (strcmp(globs.at[i], glob) == 0) return true;
    return false;
}

int ignoring_set_rules(struct fs *fs, struct globs globs, vv_error *err) {
    const struct rows *const rows = fs_rows(fs);
    struct rules *const before = system_hold_rules(rows->db);
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < before->ignores.len; i++) {
        const struct ignore_rule *const rule = &before->ignores.at[i];
        if (rule->until == VARVE_FOREVER && !has_glob(globs, rule->glob))
            rc = ignore_rule_remove(rows, rule->glob, err);
    }
    rules_release(before);
    for (size_t i = 0; rc >= 0 && i < globs.len; i++) rc = ignore_rule_add(rows, globs.at[i], err);
    return VV_MIN(rc, 0);
}

/* ---- Directories that tools fill ---- */

/* Not "build" or "dist", which often hold sources or the only copy of a release. */
static const char *const generated_names[GENERATED_NAMES] = {
    "node_modules", "target",        ".venv",       "venv",    "__pycache__", ".tox",
    ".mypy_cache",  ".pytest_cache", ".ruff_cache", ".gradle", ".next",       ".terraform",
};

struct generated_count *generated_find(struct generated *found, const char *name) {
    for (size_t i = 0; i < GENERATED_NAMES; i++)
        if (strcmp(name, generated_names[i]) == 0) return &found->by_name[i];
    return NULL;
}

void generated_point_out(const struct generated *found, const char *dir) {
    struct buf names = {0};
    for (size_t i = 0; i < GENERATED_NAMES; i++) {
        const struct generated_count *const count = &found->by_name[i];
        if (count->directories == 0) continue;
        output_notice("%" PRIu64 " %s named %s, with %" PRIu64 " files and %s", count->directories,
                      count->directories == 1 ? "directory is" : "directories are",
                      generated_names[i], count->amount.items,
                      size_format(count->amount.bytes).text);
        buf_put_u8(&names, ' ');
        buf_put(&names, slice_of_string(generated_names[i]));
    }
    char *const quoted = names.len > 0 && !names.failed ? output_quote(dir) : NULL;
    if (quoted) {
        output_notice("if tools can make those again, keep no history of them: varve ignore add "
                      "%s%.*s",
                      quoted, (int)names.len, (const char *)names.ptr);
    }
    free(quoted);
    buf_free(&names);
}
