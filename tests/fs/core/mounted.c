#include "tests/fs/core/mounted.h"

#include <dirent.h>
#include <unistd.h>

void mounted_enter(struct mount_rig *rig, const char *options) {
    mount_rig_mount(rig, options);
    assert_sys(chdir(rig->mount.text));
}

void mounted_remount(struct mount_rig *rig, const char *options) {
    assert_sys(chdir("/"));
    mount_rig_unmount(rig);
    mounted_enter(rig, options);
}

int mounted_teardown(void **state) {
    assert_sys(chdir("/"));
    return mount_rig_teardown(state);
}

void put_text(const char *path, const char *text) {
    file_write(path, slice_of_string(text));
}

void assert_text(const char *path, const char *text) {
    assert_file_holds(path, slice_of_string(text));
}

struct stat stat_of(const char *path) {
    struct stat st;
    if (lstat(path, &st) < 0) test_fail("%s: %s", path, strerror(errno));
    return st;
}

ino_t listed_as(const char *dir, const char *name) {
    DIR *const listing = opendir(dir);
    assert_non_null(listing);
    ino_t found = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, name) == 0) found = entry->d_ino;
    assert_sys(closedir(listing));
    return found;
}
