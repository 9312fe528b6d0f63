#include "tests/tools/admin/fixture.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum {
    MANY = 100,
    PATCH_OFFSET = 5000,
};

static void assert_lines(const char *dir, const char *name, int count, const char *patch) {
    struct buf wanted = {0};
    for (int i = 1; i <= count; i++) {
        const struct path line = path_format("line %d\n", i);
        buf_put(&wanted, slice_of_string(line.text));
    }
    for (size_t i = 0; patch[i]; i++) wanted.ptr[PATCH_OFFSET + i] = (uint8_t)patch[i];
    assert_file_holds(path_join(dir, name).text, buf_slice(&wanted));
    buf_free(&wanted);
}

static void assert_tree(const char *dir, const char *names, const char *many, const char *note) {
    assert_string_equal(cli_ok(ARGV("ls", "-m", "-w0", dir))->out, names);
    for (int i = 1; i <= MANY; i++) {
        assert_text(path_format("%s/%s/%d", dir, many, i).text, path_format("%d\n", i).text);
    }
    assert_text(path_join(dir, "note").text, note);
    char colour[16] = "";
    assert_sys(getxattr(path_join(dir, "note").text, "user.colour", colour, sizeof colour - 1));
    assert_string_equal(colour, "green");
}

static void assert_later_files(const char *dir, const char *note) {
    assert_lines(dir, "long", 8000, "PAGE");
    assert_text(path_join(dir, "link").text, note);
    assert_text(path_join(dir, "symlink").text, note);
    struct stat st;
    assert_sys(stat(path_join(dir, "hole").text, &st));
    assert_int_equal(st.st_size, 1 << 30);
    assert_int_equal(st.st_blocks, 0);
    assert_int_equal(st.st_mode, S_IFREG | 0640);
    assert_int_equal(st.st_mtim.tv_sec, 1000000000);
    assert_int_equal(st.st_mtim.tv_nsec, 500000000);
}

void fixture_unpack(const char *archive) {
    cli_ok(ARGV("tar", "xzf", archive, "--no-same-owner", "--touch"));
}

void assert_fixture_reads_whole(struct mount_rig *rig) {
    mount_rig_mount(rig, NULL);
    cli_ok(VARVE("fsck", "mnt"));
    cli_ok(VARVE("gc", "mnt")); /* However much time has passed, it must take nothing. */

    assert_tree("mnt", "hole, link, logged, long, note, renamed, symlink\n", "renamed", "third\n");
    assert_later_files("mnt", "third\n");
    assert_lines("mnt", "logged", 2000, "");

    struct buf time = file_read("unnamed-time");
    const struct path unnamed = path_join("mnt/.snapshots", (const char *)time.ptr);
    buf_free(&time);
    assert_tree(unnamed.text, "hole, link, long, many, note, symlink\n", "many", "second\n");
    assert_later_files(unnamed.text, "second\n");

    assert_tree("mnt/.snapshots/named", "deleted, long, many, note\n", "many", "first\n");
    assert_text("mnt/.snapshots/named/deleted", "gone\n");
    assert_lines("mnt/.snapshots/named", "long", 8000, "");
}
