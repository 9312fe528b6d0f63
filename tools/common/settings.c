#include "tools/common/settings.h"

#include <stdlib.h>

#include "base/env/mount_table.h"

const struct flag pool_flag = {"pool", 0, "POOL", "the Ceph pool for a new store at zk://..."};

static const struct {
    const char *option;
    const char *variable;
    bool is_path;
} settings[SETTINGS] = {
    [SETTING_CLUSTER_KEY] = {"cluster_key", "VARVE_CLUSTER_KEY", true},
    [SETTING_CEPH_CONF] = {"ceph_conf", "CEPH_CONF", true},
    [SETTING_CEPH_ID] = {"ceph_id", "VARVE_CEPH_ID", false},
    [SETTING_LISTEN] = {"listen", "VARVE_LISTEN", false},
    [SETTING_DISK_CACHE] = {"disk_cache", "VARVE_DISK_CACHE", false},
    [SETTING_CACHE_DIR] = {"cache_dir", "VARVE_CACHE_DIR", true},
};

const char *setting_option(enum setting setting) {
    return settings[setting].option;
}

int setting_choose(enum setting setting, const char *value, vv_error *err) {
    if (!*value) return vv_fail(err, -EINVAL, "%s cannot be empty", settings[setting].option);
    return setenv(settings[setting].variable, value, true) < 0 ? vv_fail_memory(err) : 0;
}

int settings_anchor(vv_error *err) {
    for (enum setting s = 0; s < SETTINGS; s++) {
        const char *const path = settings[s].is_path ? getenv(settings[s].variable) : NULL;
        char absolute[PATH_MAX];
        if (!path || !*path || *path == '/') continue;
        if (mount_table_resolve(path, absolute, err) < 0 || setting_choose(s, absolute, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}
