#include "fuse/daemon/covered_paths.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/env/mount_table.h"
#include "base/env/proc.h"
#include "fs/history/paths.h"

enum {
    MAX_TABLE_BYTES = 2 << 20 /* In a namespace of their own, users can mount without end. */
};

struct listed_mount {
    unsigned long id;
    unsigned long parent_id;
    char *dir;
    char *root; /* Without its first slash. NULL unless the mount shows the top. */
};

struct table {
    dev_t device;
    const char *top; /* From the root of the main tree, through which a branch is reached. */
    VEC(struct listed_mount) mounts;
    size_t bytes;
    vv_error *err;
};

/* The table is read only once, since the process could move to another namespace meanwhile. */
static int list_mount(void *context, const struct mount_entry *entry) {
    struct table *const t = context;
    const bool shows_top = entry->device == t->device && fs_path_is_within(t->top, entry->root + 1);
    struct listed_mount mount = {entry->id, entry->parent_id, NULL, NULL};
    t->bytes += sizeof mount + strlen(entry->dir) + (shows_top ? strlen(entry->root) : 0);
    if (t->bytes > MAX_TABLE_BYTES) return vv_fail(t->err, -E2BIG, "it has too many mounts");
    mount.dir = strdup(entry->dir);
    mount.root = shows_top ? strdup(entry->root + 1) : NULL;
    if (mount.dir && (mount.root || !shows_top) && VEC_PUSH(&t->mounts, mount)) return 0;
    free(mount.dir);
    free(mount.root);
    return vv_fail_memory(t->err);
}

/* `tree_len` is the length of what comes before the tree's own paths. */
static int add_if_below_top(struct table *t, const struct listed_mount *parent, const char *dir,
                            size_t tree_len, covered_paths *out) {
    if (!fs_path_is_within(dir + 1, parent->dir + 1)) return 0;
    const char *below = dir + strlen(parent->dir);
    below += *below == '/';
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", parent->root, *parent->root && *below ? "/" : "", below) < 0)
        return vv_fail_memory(t->err);
    if (!fs_path_is_within(path, t->top) || strcmp(path, t->top) == 0) {
        free(path);
        return 0;
    }
    t->bytes += strlen(path);
    memmove(path, path + tree_len, strlen(path + tree_len) + 1);
    if (t->bytes <= MAX_TABLE_BYTES && VEC_PUSH(out, path)) return 0;
    free(path);
    return vv_fail(t->err, -E2BIG, "it has too many mounts");
}

static int add_covers(struct table *t, size_t tree_len, covered_paths *out) {
    bool is_shown = false;
    const struct listed_mount *const all = t->mounts.at;
    for (size_t i = 0; i < t->mounts.len; i++) {
        is_shown |= all[i].root != NULL;
        for (size_t j = 0; all[i].root && j < t->mounts.len; j++)
            if (all[j].parent_id == all[i].id &&
                add_if_below_top(t, &all[i], all[j].dir, tree_len, out) < 0)
                return vv_error_code(t->err);
    }
    return is_shown ? 0 : vv_fail(t->err, -ENOENT, "this mount is not among them");
}

int covered_paths_find(pid_t pid, const struct proof *proof, const char *top, covered_paths *out,
                       vv_error *err) {
    const bool is_branch = *proof->branch;
    char *whole_top = NULL;
    if (asprintf(&whole_top, "%s%s%s%s", is_branch ? MOUNT_BRANCHES_DIR "/" : "", proof->branch,
                 is_branch && *top ? "/" : "", top) < 0)
        return vv_fail_memory(err);
    struct table table = {.device = proof->device, .top = whole_top, .err = err};
    const size_t tree_len = is_branch ? strlen(MOUNT_BRANCHES_DIR "//") + strlen(proof->branch) : 0;
    int rc = mount_table_visit(process_path(pid, "mountinfo").text, list_mount, &table, err);
    if (rc == 0) rc = add_covers(&table, tree_len, out);
    for (size_t i = 0; i < table.mounts.len; i++) {
        free(table.mounts.at[i].dir);
        free(table.mounts.at[i].root);
    }
    VEC_FREE(&table.mounts);
    free(whole_top);
    return rc < 0 ? vv_wrap(err, "the daemon cannot see the mounts of this process") : 0;
}

void covered_paths_free(covered_paths *paths) {
    for (size_t i = 0; i < paths->len; i++) free(paths->at[i]);
    VEC_FREE(paths);
}
