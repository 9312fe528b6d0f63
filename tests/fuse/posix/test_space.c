/* What df shows. */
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

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_VARVE(test_df_follows_the_disk_under_the_store),
    };
    return RUN_TESTS(tests);
}
