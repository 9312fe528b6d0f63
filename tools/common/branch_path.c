#include "tools/common/branch_path.h"

#include <stdio.h>
#include <sys/stat.h>

#include "fs/history/paths.h"
#include "fs/views/node.h"

#define BRANCH_PREFIX MOUNT_BRANCHES_DIR "/"

const char *branch_path_split(const char *path, char name[static VARVE_MAX_NAME + 1]) {
    if (strncmp(path, BRANCH_PREFIX, strlen(BRANCH_PREFIX)) != 0) return NULL;
    path += strlen(BRANCH_PREFIX);
    const size_t len = strcspn(path, "/");
    (void)snprintf(name, VARVE_MAX_NAME + 1, "%.*s", (int)len, path);
    return path + len + (path[len] == '/');
}

const char *branch_path_in_tree(const char *path, const char *branch) {
    char name[VARVE_MAX_NAME + 1] = "";
    const char *const rest = branch_path_split(path, name);
    if (strcmp(name, branch) != 0) return NULL;
    return rest ? rest : path;
}

bool branch_mount_shows_branches(const struct mount_entry *mount) {
    if (mount->is_branch_session) return true;
    char path[PATH_MAX + sizeof "/" VARVE_DIR_NAME];
    (void)snprintf(path, sizeof path, "%s%s", mount->dir, mount->root[1] ? "" : "/" VARVE_DIR_NAME);
    struct stat found;
    /* If the mount cannot say, taking it for a branch can only end in an error. */
    if (lstat(path, &found) < 0) return errno != ENOENT;
    return node_view(found.st_ino) != VIEW_MOUNTED || node_is_synthetic(found.st_ino);
}

/* Returns whether the mount shows some of the tree. */
static bool narrow_to_tree(struct mount_entry *mount, const char *branch) {
    char *const shown = mount->root + 1;
    const char *const rest = branch_path_in_tree(shown, branch);
    if (rest && strcmp(shown, MOUNT_BRANCHES_DIR) != 0) {
        memmove(shown, rest, strlen(rest) + 1);
        return true;
    }
    if (!*branch || !fs_path_is_within(MOUNT_BRANCHES_DIR, shown)) return false;
    const char *const way = *shown ? &MOUNT_BRANCHES_DIR[strlen(shown)] : "/" MOUNT_BRANCHES_DIR;
    const size_t len = strcmp(mount->dir, "/") == 0 ? 0 : strlen(mount->dir);
    *shown = '\0';
    return (size_t)snprintf(mount->dir + len, PATH_MAX - len, "%s/%s", way, branch) <
           PATH_MAX - len;
}

static int find_on(const char *dir, const struct target *target, struct mount_entry *out,
                   vv_error *err) {
    const int found = mount_table_find(dir, out, err);
    if (found <= 0) return found;
    if (!out->is_varve || strcmp(out->source, target->store) != 0) return 0;
    const bool hides_branch =
        *target->branch && strcmp(out->root, "/") == 0 && !branch_mount_shows_branches(out);
    return !hides_branch && narrow_to_tree(out, target->branch);
}

/* In a run in a branch, the branch covers the project's path, and the list of branches is mounted
 * in it. A path through that list comes first, because it means the same outside the run. */
int branch_mount_find(const struct target *target, struct mount_entry *out, vv_error *err) {
    char dir[PATH_MAX + sizeof "/" MOUNT_BRANCHES_DIR];
    (void)snprintf(dir, sizeof dir, "%s/" MOUNT_BRANCHES_DIR, target->path);
    int found = target->is_mount && *target->branch ? find_on(dir, target, out, err) : 0;
    if (found == 0 && target->is_mount) found = find_on(target->path, target, out, err);
    if (found != 0) return found;
    found = mount_table_find_writer(target->store, out, err);
    if (found <= 0) return found;
    memcpy(dir, out->dir, sizeof out->dir);
    return find_on(dir, target, out, err); /* Another mount may cover it. */
}
