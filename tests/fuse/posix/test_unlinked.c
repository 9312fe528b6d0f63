/* Files and directories that are in use after their last name has gone. */
#include <dirent.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/endian.h"
#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

static int open_unlinked(const char *path, vv_slice content) {
    const int fd = open_file(path, O_RDWR | O_CREAT);
    write_at(fd, 0, content);
    assert_sys(unlink(path));
    return fd;
}

static void test_unlinked_file_works_in_every_way(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    const int fd = open_unlinked("d/f", noise(CHUNK));
    assert_sys(rmdir("d")); /* No hidden name is left in it. */
    volume_evict(v);

    write_at(fd, CHUNK, noise(CHUNK));
    assert_sys(ftruncate(fd, CHUNK + 10));
    assert_sys(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE));
    assert_sys(fchown(fd, 1, 2));
    assert_sys(fchmod(fd, 0640));
    assert_sys(futimens(fd, (struct timespec[]){{3, 0}, {4, 0}}));
    assert_sys(fsetxattr(fd, "user.a", "text", 4, 0));
    assert_sys(fsync(fd));

    const int again = open_file(path_format("/proc/self/fd/%d", fd).text, O_RDONLY | O_DIRECT);
    assert_sys(close(fd));
    const struct stat st = stat_of_fd(again);
    assert_int_equal(st.st_nlink, 0);
    assert_int_equal(st.st_size, CHUNK + 10);
    assert_int_equal(st.st_mode, S_IFREG | 0640);
    assert_int_equal(st.st_gid, 2);
    assert_int_equal(st.st_mtime, 4);
    assert_int_equal(fgetxattr(again, "user.a", NULL, 0), 4);
    assert_in_range(lseek(again, 0, SEEK_DATA), 0, PAGE); /* It could have been mapped. */
    assert_bytes_at(again, PAGE, slice_from(noise(CHUNK), PAGE));
    assert_errno(linkat(again, "", AT_FDCWD, "back", AT_EMPTY_PATH), ENOENT);

    assert_sys(fcntl(again, F_SETFL, 0)); /* O_DIRECT has done its job of passing the cache. */
    const int copy = open_file("copy", O_WRONLY | O_CREAT);
    assert_int_equal(copy_file_range(again, &(off_t){CHUNK}, copy, NULL, CHUNK, 0), 10);
    assert_sys(close(copy));
    assert_sys(close(again));
    AROUND_REMOUNT(v) assert_file_holds("copy", noise(10));
}

static void test_replaced_file_stays_readable(struct volume *v) {
    file_write("f", noise(CHUNK));
    put_text("new", "new");
    volume_remount(v);
    const int fd = open_file("f", O_RDWR);
    assert_sys(rename("new", "f"));
    assert_int_equal(stat_of_fd(fd).st_nlink, 0);
    assert_bytes_at(fd, 0, noise(CHUNK));
    write_at(fd, 0, noise(1));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_text("f", "new");
}

static void test_mapping_or_path_descriptor_alone_keeps_a_file(struct volume *v) {
    file_write("mapped", noise(CHUNK));
    put_text("named", "text");
    volume_remount(v);
    const int fd = open_file("mapped", O_RDWR);
    uint8_t *const bytes = map_shared(fd, CHUNK);
    assert_sys(close(fd));
    const int place = open_file("named", O_PATH);
    assert_sys(unlink("mapped"));
    assert_sys(unlink("named"));
    volume_evict(v);
    assert_slice_equal(slice_of(bytes, CHUNK), noise(CHUNK));
    bytes[0]++;
    assert_sys(msync(bytes, CHUNK, MS_SYNC));
    assert_text(path_format("/proc/self/fd/%d", place).text, "text");
    assert_sys(munmap(bytes, CHUNK));
    assert_sys(close(place));
}

static void test_removed_directory_is_empty_and_takes_no_name(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    DIR *const dir = opendir("d");
    assert_non_null(dir);
    assert_sys(rmdir("d"));
    assert_int_equal(stat_of_fd(dirfd(dir)).st_nlink, 0);
    assert_null(readdir(dir));
    assert_errno(mkdirat(dirfd(dir), "sub", 0777), ENOENT);
    assert_sys(fchmod(dirfd(dir), 0700));
    assert_sys(fsync(dirfd(dir)));
    assert_sys(closedir(dir));
    AROUND_REMOUNT(v) assert_int_equal(stat_of(".").st_nlink, 2);
}

/* The store must not be mounted. */
static bool store_has_inode(const struct mount_rig *rig, ino_t id) {
    uint8_t key[sizeof(uint64_t)];
    store_u64(key, id);
    const struct varve_query query = {.from_row = slice_of(key, sizeof key), .one_row = true};
    struct varve *db;
    struct varve_table *table;
    struct varve_scan *scan;
    struct varve_cell cell;
    assert_ok(varve_open(rig->store.text, NULL, &db, &test_error));
    assert_ok(varve_table_find(db, "varve.fs", &table, &test_error));
    assert_ok(varve_scan_open(table, &query, &scan, &test_error));
    const bool found = assert_ok(varve_scan_next(scan, &cell, &test_error));
    varve_scan_close(scan);
    assert_ok(varve_close(db, &test_error));
    return found;
}

static void test_unlinked_file_is_collected_after_a_kill(struct volume *v) {
    const int fd = open_unlinked("f", noise(MIB));
    assert_sys(fsetxattr(fd, "user.a", "text", 4, 0));
    assert_sys(fsync(fd));
    const ino_t id = stat_of_fd(fd).st_ino;
    assert_sys(chdir("/"));
    mount_rig_kill(v->rig);
    (void)close(fd);
    assert_true(store_has_inode(v->rig, id));

    /* A clean stop would collect it too. The sync is for what the mount did. */
    mount_rig_mount(v->rig, NULL);
    const int root = open_file(v->rig->mount.text, O_RDONLY);
    assert_sys(fsync(root));
    assert_sys(close(root));
    mount_rig_kill(v->rig);
    assert_true(!store_has_inode(v->rig, id));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_unlinked_file_works_in_every_way),
        ON_BOTH(test_replaced_file_stays_readable),
        ON_BOTH(test_mapping_or_path_descriptor_alone_keeps_a_file),
        ON_BOTH(test_removed_directory_is_empty_and_takes_no_name),
        ON_VARVE(test_unlinked_file_is_collected_after_a_kill),
    };
    return RUN_TESTS(tests);
}
