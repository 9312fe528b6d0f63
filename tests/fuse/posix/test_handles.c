/* File handles, as an NFS server uses them. */
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

union handle {
    struct file_handle head;
    char space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

static void get_handle(const char *path, union handle *out) {
    int mount_id;
    out->head.handle_bytes = MAX_HANDLE_SZ;
    assert_sys(name_to_handle_at(AT_FDCWD, path, &out->head, &mount_id, 0));
}

static int open_handle(union handle *handle, int flags) {
    return open_by_handle_at(AT_FDCWD, &handle->head, flags | O_CLOEXEC);
}

static void evict(const struct volume *v, const char *path) {
    volume_evict(v);
    const struct open_how from_cache = {.flags = O_PATH, .resolve = RESOLVE_CACHED};
    assert_errno(syscall(SYS_openat2, AT_FDCWD, path, &from_cache, sizeof from_cache), EAGAIN);
}

static void assert_handle_reads(union handle *handle, const char *text) {
    const int fd = assert_sys(open_handle(handle, O_RDONLY));
    assert_bytes_at(fd, 0, slice_of_string(text));
    assert_sys(close(fd));
}

/* To find a directory's path, the kernel asks for each parent and looks through its listing. */
static void assert_handle_leads_to(const struct volume *v, union handle *handle, const char *path) {
    const int fd = assert_sys(open_handle(handle, O_RDONLY | O_DIRECTORY));
    struct path got = {""};
    assert_sys(readlink(path_format("/proc/self/fd/%d", fd).text, got.text, sizeof got.text - 1));
    assert_sys(close(fd));
    assert_string_equal(got.text, path_join(volume_root(v).text, path).text);
}

static void test_handle_follows_a_file_through_rename_and_eviction(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    put_text("f", "old");
    union handle handle;
    get_handle("f", &handle);
    assert_sys(rename("f", "d/g"));
    AROUND_REMOUNT(v) {
        evict(v, "d/g");
        assert_handle_reads(&handle, "old");
    }
    const int fd = assert_sys(open_handle(&handle, O_WRONLY));
    write_at(fd, 0, slice_of_string("new"));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_text("d/g", "new");
}

static void test_handle_of_a_directory_finds_its_path(struct volume *v) {
    assert_sys(mkdir("a", 0777));
    assert_sys(mkdir("a/b", 0777));
    assert_sys(mkdir("c", 0777));
    union handle handle;
    get_handle("c", &handle);
    assert_sys(rename("c", "a/b/c"));
    AROUND_REMOUNT(v) {
        evict(v, "a");
        assert_handle_leads_to(v, &handle, "a/b/c");
    }
}

static void test_handle_of_a_deleted_file_is_stale(struct volume *v) {
    put_text("f", "old");
    union handle handle;
    get_handle("f", &handle);
    const int fd = open_file("f", O_RDONLY);
    assert_sys(unlink("f"));
    assert_sys(close(fd));
    volume_remount(v);
    put_text("f", "new");
    AROUND_REMOUNT(v) assert_errno(open_handle(&handle, O_RDONLY), ESTALE);
}

static void test_handle_into_a_view_lasts(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    put_text("d/f", "old");
    assert_sys(mkdir(".snapshots/then", 0777));
    put_text("d/f", "new");
    union handle file;
    get_handle(".snapshots/then/d/f", &file);
    AROUND_REMOUNT(v) {
        evict(v, ".snapshots");
        assert_handle_reads(&file, "old");
        assert_errno(open_handle(&file, O_WRONLY), EROFS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_handle_follows_a_file_through_rename_and_eviction),
        ON_BOTH(test_handle_of_a_directory_finds_its_path),
        ON_BOTH(test_handle_of_a_deleted_file_is_stale),
        ON_VARVE(test_handle_into_a_view_lasts),
    };
    return RUN_TESTS(tests);
}
