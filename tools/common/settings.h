/* How this process reaches a cluster. The library takes all that from the environment, so flags and
 * mount options end up there. For the main thread, before there is another. */
#pragma once

#include "tools/common/command.h"

enum setting {
    SETTING_CLUSTER_KEY,
    SETTING_CEPH_CONF,
    SETTING_CEPH_ID,
    SETTING_LISTEN,
    SETTING_DISK_CACHE,
    SETTING_CACHE_DIR,
    SETTINGS,
};

extern const struct flag pool_flag;

const char *setting_option(enum setting setting); /* Its name after -o. */
int setting_choose(enum setting setting, const char *value, vv_error *err);

/* Makes their paths absolute, for a daemon that works elsewhere. */
int settings_anchor(vv_error *err);
