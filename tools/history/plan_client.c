#include "tools/history/plan_client.h"

#include "fs/history/paths.h"
#include "fs/views/node.h"
#include "tools/common/branch_path.h"
#include "tools/common/output.h"
#include "tools/history/step_runner.h"

const struct flag plan_dry_run_flag = {"dry-run", 0, NULL, "only list the changes, as diff does"};
const struct flag plan_force_flag = {"force", 0, NULL, "replace files that are open for writing"};

/* Takes paths from the filesystem's root, and leaves them from the tree's. */
static void keep_paths_in_tree(path_list *paths, const char *branch) {
    size_t len = 0;
    for (size_t i = 0; i < paths->len; i++) {
        char *const path = paths->at[i];
        const char *const rest = branch_path_in_tree(path, branch);
        if (rest)
            paths->at[len++] = memmove(path, rest, strlen(rest) + 1);
        else
            free(path);
    }
    paths->len = len;
}

int plan_client_open(struct plan_client *client, const struct target *target, vv_error *err) {
    const int found = branch_mount_find(target, &client->mount, err);
    if (found <= 0) return found;
    client->has_mount = true;
    struct stat top;
    client->obstacles.device = client->mount.device;
    client->obstacles.view = stat(client->mount.dir, &top) == 0 ? node_view(top.st_ino) : 0;
    if (processes_list_mount_points(client->mount.device, &client->mount_points, err) < 0)
        return vv_error_code(err);
    keep_paths_in_tree(&client->mount_points, target->branch);
    return 0;
}

int plan_client_print_path(const struct plan_client *client, const struct target *target,
                           const char *path, vv_error *err) {
    const struct mount_entry *const mount = &client->mount;
    const char *top = target->store;
    const char *branch = target->branch;
    /* Another user cannot name the store. For them the tree's root is the top of their mount. */
    if (client->has_mount && !*path && target_is_another_users(target)) path = mount->root + 1;
    if (client->has_mount && fs_path_is_within(path, mount->root + 1)) {
        top = mount->dir;
        branch = "";
        path += strlen(mount->root + 1);
        path += *path == '/';
    }
    char *word = NULL;
    if (asprintf(&word, "%s%s%s%s%s", top, *branch ? "/" MOUNT_BRANCHES_DIR "/" : "", branch,
                 *path ? "/" : "", path) < 0)
        return vv_fail_memory(err);
    const int rc = output_shell_word(word, err);
    free(word);
    return rc;
}

void plan_client_close(struct plan_client *client) {
    path_list_free(&client->mount_points);
    obstacle_report_free(&client->obstacles);
}

int plan_client_visit(struct plan_client *client, const Wire__Reply *reply, int fd, vv_error *err) {
    if (reply->kind_case == WIRE__REPLY__KIND_OBSTACLE)
        return obstacle_report_add(&client->obstacles, reply->obstacle, err);
    return step_runner_run(&client->mount, reply, fd, err);
}

void plan_client_conclude(const struct plan_client *client) {
    if (client->obstacles.files.len > 0)
        output_notice("what is written to the old files from now on goes to .versions");
}
