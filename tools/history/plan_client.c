#include "tools/history/plan_client.h"

#include "tools/common/output.h"
#include "tools/history/step_runner.h"

const struct flag plan_dry_run_flag = {"dry-run", 0, NULL, "only list the changes, as diff does"};
const struct flag plan_force_flag = {"force", 0, NULL, "replace files that are open for writing"};

int plan_client_open(struct plan_client *client, const struct target *target, vv_error *err) {
    const int found = step_runner_find_mount(target, &client->mount, err);
    if (found <= 0) return found;
    client->has_mount = true;
    client->obstacles.device = client->mount.device;
    return processes_list_mount_points(client->mount.device, &client->mount_points, err);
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
