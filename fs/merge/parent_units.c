#include "fs/merge/parent_units.h"

#include "fs/undo/merge_file.h"
#include "fs/undo/units.h"

enum side {
    THEIRS,
    BASE,
    OURS,
    SIDES,
};

/* One directory on each side, or 0. */
struct triple {
    uint64_t dirs[SIDES];
};

struct comparing {
    const struct rows *rows[SIDES];
    int64_t times[SIDES];
    struct triple at;
    enum side listed;
    VEC(struct triple) waiting;
    bool differs;
};

/* Returns whether the branch has such a directory. */
static bool start(const struct counterparts *c, uint64_t key, int64_t base, struct comparing *out) {
    const struct dir_pair *const pair = counterparts_find_key(c, key);
    *out = (struct comparing){
        .rows = {c->parent, c->branch, c->branch},
        .times = {counterparts_present(c), base, branch_changes_present(c->changes)},
        .at.dirs[THEIRS] = pair ? pair->theirs : key};
    if (!pair) return false;
    const struct branch_change change = dir_pair_change(pair);
    out->at.dirs[BASE] = change.base.version.attr.id;
    out->at.dirs[OURS] = change.now.version.attr.id;
    if (base == VARVE_FOREVER) out->times[BASE] = change.base.version.as_of;
    return true;
}

static int look_up(const struct comparing *c, enum side side, const char *name,
                   struct merged_file *out, vv_error *err) {
    *out = (struct merged_file){.version.as_of = c->times[side], .our_rows = c->rows[side]};
    return history_look_up(c->rows[side], (struct fs_name){c->at.dirs[side], name}, c->times[side],
                           &out->version.attr, err);
}

int parent_units_holds(const struct counterparts *c, struct fs_name name, vv_error *err) {
    struct comparing comparing;
    struct merged_file file;
    (void)start(c, name.dir, VARVE_FOREVER, &comparing);
    int rc = 0;
    for (enum side side = THEIRS; rc == 0 && side < SIDES; side++)
        rc = look_up(&comparing, side, name.name, &file, err);
    return rc;
}

/* A directory counts as no file here. */
static int same_file(const struct merged_file *a, const struct merged_file *b, const char *name,
                     vv_error *err) {
    const struct fs_attr *const one = &a->version.attr;
    const struct fs_attr *const other = &b->version.attr;
    const bool is_file = one->id && !S_ISDIR(one->mode);
    if (!is_file || !other->id || S_ISDIR(other->mode))
        return !is_file && (!other->id || S_ISDIR(other->mode));
    if (history_is_untouched(one, other)) return 1;
    const int differs = merged_file_compare(NULL, a, b, strcmp(name, GIT_INDEX_NAME) == 0, err);
    return differs < 0 ? differs : !(differs & DIFFERS_IN_CONTENT);
}

static int compare_name(struct comparing *c, const char *name, vv_error *err) {
    if (units_is_incidental(name)) return 0;
    struct merged_file files[SIDES];
    const int is_theirs = look_up(c, THEIRS, name, &files[THEIRS], err);
    if (is_theirs < 0 || (is_theirs && c->listed == BASE)) return VV_MIN(is_theirs, 0);
    if (look_up(c, BASE, name, &files[BASE], err) < 0) return vv_error_code(err);
    int is_same = same_file(&files[THEIRS], &files[BASE], name, err);
    const bool goes_on =
        S_ISDIR(files[THEIRS].version.attr.mode) || S_ISDIR(files[BASE].version.attr.mode);
    if (is_same < 0 || (is_same && !goes_on)) return VV_MIN(is_same, 0);
    if (look_up(c, OURS, name, &files[OURS], err) < 0) return vv_error_code(err);
    if (!is_same) is_same = same_file(&files[THEIRS], &files[OURS], name, err);
    c->differs |= is_same == 0;
    if (is_same < 0 || !goes_on) return VV_MIN(is_same, 0);
    struct triple below = {0};
    for (enum side side = THEIRS; side < SIDES; side++)
        if (S_ISDIR(files[side].version.attr.mode)) below.dirs[side] = files[side].version.attr.id;
    return VEC_PUSH(&c->waiting, below) ? 0 : vv_fail_memory(err);
}

static int compare_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    struct comparing *const c = context;
    return c->differs ? 0 : compare_name(c, entry->name, err);
}

static int compare_below(struct comparing *c, vv_error *err) {
    for (;; c->at = c->waiting.at[--c->waiting.len]) {
        for (c->listed = THEIRS; c->listed <= BASE; c->listed++) {
            const struct fs_ref dir = {c->at.dirs[c->listed], c->times[c->listed]};
            if (dir.id && fs_keeps_history(dir.id) &&
                rows_walk_entries(c->rows[c->listed], dir, compare_entry, c, err) < 0)
                return vv_error_code(err);
        }
        if (c->differs || c->waiting.len == 0) return 0;
    }
}

int parent_units_differ(const struct counterparts *c, struct fs_name name, int64_t base,
                        vv_error *err) {
    struct comparing comparing;
    if (!start(c, name.dir, base, &comparing)) return 1;
    const int rc =
        name.name ? compare_name(&comparing, name.name, err) : compare_below(&comparing, err);
    VEC_FREE(&comparing.waiting);
    return rc < 0 ? rc : comparing.differs;
}
