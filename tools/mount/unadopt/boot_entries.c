#include "tools/mount/unadopt/boot_entries.h"

#include <glob.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>

#include "base/env/mount_table.h"
#include "tools/common/output.h"

#define FSTAB "/etc/fstab"
#define UNIT_SETTINGS_DIR "/etc/varve/"
#define UNIT_SETTINGS_SUFFIX ".conf"

static bool leads_to(const char *path, const char *dir) {
    char resolved[PATH_MAX];
    vv_error ignored;
    return *path == '/' && mount_table_resolve(path, resolved, &ignored) == 0 &&
           strcmp(resolved, dir) == 0;
}

enum fstab_line {
    FSTAB_NONE,
    FSTAB_MAY_FAIL,
    FSTAB_REQUIRED,
};

static enum fstab_line find_fstab_line(const char *dir) {
    FILE *const table = setmntent(FSTAB, "re");
    enum fstab_line found = FSTAB_NONE;
    for (const struct mntent *line;
         table && found != FSTAB_REQUIRED && (line = getmntent(table));) {
        if (strcmp(line->mnt_type, MOUNT_TYPE) != 0 || !leads_to(line->mnt_dir, dir)) continue;
        const bool may_fail = hasmntopt(line, "nofail") || hasmntopt(line, "noauto");
        found = may_fail ? FSTAB_MAY_FAIL : FSTAB_REQUIRED;
    }
    if (table) endmntent(table);
    return found;
}

int boot_entries_check(const char *dir, vv_error *err) {
    if (find_fstab_line(dir) != FSTAB_REQUIRED) return 0;
    return vv_fail(err, -EBUSY,
                   "the line for %s in " FSTAB " would stop the next boot; remove it, or add "
                   "nofail, and run this again",
                   dir);
}

static bool unit_mounts_on(const char *settings, const char *dir) {
    FILE *const file = fopen(settings, "re");
    if (!file) return false;
    bool is_found = false;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        if (strncmp(line, "DIR=", strlen("DIR=")) != 0) continue;
        char *value = line + strlen("DIR=");
        value += strspn(value, "\"'");
        value[strcspn(value, "\"'\n")] = '\0';
        is_found = leads_to(value, dir);
    }
    free(line);
    (void)fclose(file);
    return is_found;
}

void boot_entries_report(const char *dir) {
    if (find_fstab_line(dir) != FSTAB_NONE)
        output_notice("remove the line for %s from " FSTAB, dir);
    glob_t found;
    if (glob(UNIT_SETTINGS_DIR "*" UNIT_SETTINGS_SUFFIX, 0, NULL, &found) != 0) return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!unit_mounts_on(found.gl_pathv[i], dir)) continue;
        const char *const name = found.gl_pathv[i] + strlen(UNIT_SETTINGS_DIR);
        output_notice("run 'systemctl disable varve-mount@%.*s', or it will keep trying to mount",
                      (int)(strlen(name) - strlen(UNIT_SETTINGS_SUFFIX)), name);
    }
    globfree(&found);
}
