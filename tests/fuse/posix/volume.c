#include "tests/fuse/posix/volume.h"

#include <sys/mount.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/users.h"
#include "tests/support/command.h"

static struct path image_of(const struct volume *volume) {
    return path_join(volume->rig->folder.text, "ext4");
}

static bool is_in_branch(void) {
    return test_setting("VARVE_IN_BRANCH", 0) != 0;
}

struct path volume_root(const struct volume *volume) {
    const struct path mount = volume->rig->mount;
    return volume->kind == VOLUME_VARVE && is_in_branch()
               ? path_join(mount.text, ".varve/branches/b")
               : mount;
}

static void enter_branch(struct volume *volume) {
    mounted_enter(volume->rig, "allow_other,suid,dev,history_access=all");
    if (access(volume_root(volume).text, F_OK) < 0)
        assert_command_ok(ARGV(varve_command, "branch", "create", ".", "b"));
    assert_sys(chdir(volume_root(volume).text));
}

static void enter(struct volume *volume) {
    if (volume->kind == VOLUME_VARVE && is_in_branch()) {
        enter_branch(volume);
        return;
    }
    if (volume->kind == VOLUME_VARVE) {
        mounted_enter(volume->rig, "allow_other,suid,dev");
        return;
    }
    const char *const point = volume->rig->mount.text;
    assert_command_ok(ARGV("mount", "-t", "ext4", "-o", "loop", image_of(volume).text, point));
    assert_sys(chdir(point));
}

static void make_ext4(struct volume *volume) {
    if (access("/dev/loop-control", W_OK) < 0) test_cannot_run("there are no loop devices");
    /* What a disk of ordinary size gets: smaller inodes have no room for nanoseconds. */
    assert_command_ok(
        ARGV("mkfs.ext4", "-q", "-b", "4096", "-I", "256", image_of(volume).text, "64M"));
    enter(volume);
    assert_sys(rmdir("lost+found"));
}

void volume_remount(struct volume *volume) {
    become_root();
    assert_sys(chdir("/"));
    if (volume->kind == VOLUME_VARVE)
        mount_rig_unmount(volume->rig);
    else
        assert_sys(umount(volume->rig->mount.text));
    enter(volume);
}

void volume_evict(const struct volume *volume) {
    assert_sys(mount(NULL, volume->rig->mount.text, NULL, MS_REMOUNT, NULL));
}

off_t volume_store_bytes(const struct volume *volume) {
    const int root = open_file(".", O_RDONLY);
    assert_sys(fsync(root));
    assert_sys(close(root));
    struct command_result du = {0};
    assert_int_equal(command_run(&du, ARGV("du", "-sb", volume->rig->store.text)), 0);
    const off_t bytes = strtoll(du.out, NULL, 10);
    command_result_free(&du);
    return bytes;
}

bool volume_start_pass(struct volume *volume, int pass) {
    if (pass == 1) volume_remount(volume);
    return pass < 2;
}

int volume_setup(void **state) {
    struct volume *const volume = *state;
    void *rig = NULL;
    const int rc = mount_rig_setup(&rig);
    volume->rig = rig;
    return rc;
}

void volume_run(void **state) {
    struct volume *const volume = *state;
    if (geteuid() != 0) test_cannot_run("this takes root");
    if (volume->kind == VOLUME_EXT4)
        make_ext4(volume);
    else
        enter(volume);
    umask(0);
    assert_sys(chmod(".", 0777));
    volume->test(volume);
}

int volume_teardown(void **state) {
    const struct volume *const volume = *state;
    if (getuid() == 0) become_root();
    umask(022);
    void *rig = volume->rig;
    return mounted_teardown(&rig);
}
