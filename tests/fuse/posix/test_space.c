/* What df shows, and what fallocate makes of it. */
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

static struct statvfs space_of(const char *path) {
    struct statvfs space;
    assert_sys(statvfs(path, &space));
    return space;
}

static uint64_t available_in(const char *path) {
    const struct statvfs space = space_of(path);
    return space.f_bavail * space.f_frsize;
}

/* The store gets a disk to itself, so that nothing else moves the figures. */
static void test_df_follows_the_disk_under_the_store(struct volume *v) {
    const char *const store = v->rig->store.text;
    assert_sys(chdir("/"));
    mount_rig_unmount(v->rig);
    assert_sys(mount("tmpfs", store, "tmpfs", 0, "size=512m,mode=700"));
    mounted_enter(v->rig, NULL);

    const uint64_t before = available_in(".");
    file_write("f", noise(NOISE_BYTES));
    assert_true(volume_store_bytes(v) >= NOISE_BYTES);
    AROUND_REMOUNT(v) {
        const struct statvfs space = space_of(".");
        assert_int_equal(space.f_blocks * space.f_frsize, 512 * MIB);
        assert_true(space.f_bavail <= space.f_bfree);
        assert_int_equal(space.f_bfree, space_of(store).f_bfree);
        assert_int_equal(space.f_files, space.f_blocks);
        assert_int_equal(space.f_ffree, space.f_bavail);
        assert_true(space.f_flag & ST_NOATIME);
        assert_true(available_in(".") <= available_in(store));
        assert_in_range(before - available_in("."), NOISE_BYTES - MIB, NOISE_BYTES + MIB);
    }
}

static void test_fallocate_of_more_than_the_disk_holds_is_refused(struct volume *v) {
    (void)v;
    const struct statvfs space = space_of(".");
    const off_t too_much = (off_t)(2 * space.f_blocks * space.f_frsize);
    const int fd = open_file("f", O_RDWR | O_CREAT);
    write_at(fd, 0, noise(PAGE));
    assert_sys(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE, too_much));
    assert_errno(fallocate(fd, 0, 0, too_much), ENOSPC);
    assert_errno(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, too_much), ENOSPC);
    assert_errno(fallocate(fd, FALLOC_FL_ZERO_RANGE, PAGE, too_much), ENOSPC);
    assert_bytes_at(fd, 0, noise(PAGE));
    assert_sys(close(fd));
}

static void test_fallocate_needs_room_in_the_quota_only_for_holes(struct volume *v) {
    (void)v;
    assert_sys(mkdir("q", 0777));
    assert_command_ok(ARGV(varve_command, "quota", "set", "q", "1M", "--history", "1G"));
    const int fd = open_file("q/f", O_RDWR | O_CREAT);
    write_at(fd, CHUNK, noise(4 * CHUNK));
    write_at(fd, 8 * CHUNK, noise(CHUNK + 1));
    assert_errno(fallocate(fd, 0, 0, MIB + 1), EDQUOT);
    assert_errno(fallocate(fd, 0, 1, MIB), EDQUOT);
    assert_int_equal(stat_of_fd(fd).st_size, 9 * CHUNK + 1);
    assert_sys(fallocate(fd, 0, 0, MIB));
    assert_sys(fallocate(fd, 0, CHUNK + 1, MIB - 1));
    assert_errno(fallocate(fd, 0, 2 * CHUNK, MIB), EDQUOT);
    assert_sys(close(fd));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_VARVE(test_df_follows_the_disk_under_the_store),
        ON_BOTH(test_fallocate_of_more_than_the_disk_holds_is_refused),
        ON_VARVE(test_fallocate_needs_room_in_the_quota_only_for_holes),
    };
    return RUN_TESTS(tests);
}
