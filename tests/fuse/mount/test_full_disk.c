/* A real mount whose disk fills up, through it or behind its back. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/command.h"
#include "tests/support/rng.h"
#include "tests/support/small_disk.h"
#include "tests/table/store_rig.h"

enum {
    OPEN_FILES = 8,
    WRITE_BYTES = 50000,
    BIG_FILE_BYTES = 700000, /* In packs. */
    SMALL_FILE_BYTES = 4000, /* In the log and in sorted files. */
};

struct disk {
    enum disk_kind kind;
    uint32_t mib;
    uint32_t file_bytes;
    struct mount_rig *rig;
    struct path root;
    uint32_t first_file; /* The files from here up to next_file exist, and are whole. */
    uint32_t next_file;
};

static int setup(void **state) {
    struct disk *const d = *state;
    void *rig = NULL;
    const int rc = mount_rig_setup(&rig);
    d->rig = rig;
    return rc;
}

static int teardown(void **state) {
    void *rig = ((struct disk *)*state)->rig;
    return mount_rig_teardown(&rig);
}

static struct disk *start(void **state) {
    struct disk *const d = *state;
    d->root = small_disk_mount(d->rig, d->kind, d->mib);
    mount_rig_mount(d->rig, NULL);
    return d;
}

static struct path path_of(const struct disk *d, uint32_t file) {
    return path_format("%s/%u", d->rig->mount.text, file);
}

static vv_slice content_of(const struct disk *d, uint32_t file) {
    static uint8_t bytes[BIG_FILE_BYTES];
    struct rng rng = rng_fork(&(struct rng){file});
    rng_fill(&rng, bytes, d->file_bytes);
    return slice_of(bytes, d->file_bytes);
}

/* Returns false if the disk is full. What write accepted is stored all the same. */
static bool add_file(struct disk *d) {
    const struct path path = path_of(d, d->next_file);
    const int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0) {
        assert_errno(fd, ENOSPC);
        return false;
    }
    const vv_slice content = content_of(d, d->next_file);
    size_t written = 0;
    for (ssize_t done = 0; done >= 0 && written < content.len; written += (size_t)VV_MAX(done, 0)) {
        done = write(fd, content.ptr + written, VV_MIN(content.len - written, WRITE_BYTES));
        if (done < 0) assert_errno(done, ENOSPC);
    }
    if (written < content.len) assert_sys(fsync(fd));
    assert_sys(close(fd));
    if (written < content.len) assert_file_holds(path.text, slice_of(content.ptr, written));
    d->next_file += written == content.len;
    return written == content.len;
}

static uint32_t files_in_part(const struct disk *d, uint32_t parts) {
    return (uint32_t)(d->mib * VV_MIB / parts / d->file_bytes);
}

static void add_files(struct disk *d, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (!add_file(d)) test_fail("no room for file %u of %u", i, count);
}

static void add_files_until_full(struct disk *d) {
    const uint32_t too_many = d->next_file + files_in_part(d, 1);
    while (add_file(d)) assert_true(d->next_file <= too_many);
}

static void assert_files_are_whole(const struct disk *d) {
    for (uint32_t file = d->first_file; file < d->next_file; file++)
        assert_file_holds(path_of(d, file).text, content_of(d, file));
}

static void fill_behind_its_back(const struct disk *d) {
    static const uint8_t block[4096];
    const int fd = assert_sys(open(path_join(d->root.text, "filler").text,
                                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
    /* ext4 finds some more room once it has placed what was written. */
    for (int pass = 0; pass < 2; pass++) {
        while (write(fd, block, sizeof block) > 0) continue;
        assert_int_equal(errno, ENOSPC);
        assert_sys(syncfs(fd));
    }
    assert_sys(close(fd));
}

/* In each of the ways that there are to give up a file's bytes. */
static void drop_older_files(struct disk *d) {
    const uint32_t end = d->first_file + (d->next_file - d->first_file) * 3 / 4;
    assert_sys(truncate(path_of(d, d->first_file).text, 1));
    assert_sys(rename(path_of(d, d->first_file).text, path_of(d, d->first_file + 1).text));
    for (d->first_file++; d->first_file < end; d->first_file++)
        assert_sys(unlink(path_of(d, d->first_file).text));
}

static void forget_history(const struct disk *d) {
    assert_command_ok(ARGV(varve_command, "retain", d->rig->mount.text, "all:0", "--yes"));
    assert_command_ok(ARGV(varve_command, "gc", d->rig->mount.text));
}

static void assert_survives_a_kill(struct disk *d) {
    mount_rig_kill(d->rig);
    struct varve *db = NULL;
    assert_ok(varve_open(d->rig->store.text, &(struct varve_options){.read_only = true}, &db,
                         &test_error));
    assert_store_is_clean(db);
    assert_ok(varve_close(db, &test_error));
    mount_rig_mount(d->rig, NULL);
    assert_files_are_whole(d);
}

static void assert_can_make_room(struct disk *d) {
    const struct path folder = path_join(d->rig->mount.text, "folder");
    assert_files_are_whole(d);
    assert_sys(rmdir(folder.text));
    drop_older_files(d);
    forget_history(d);
    add_files(d, files_in_part(d, 16));
    assert_files_are_whole(d);
    assert_survives_a_kill(d);
}

static void add_folder(const struct disk *d) {
    assert_sys(mkdir(path_join(d->rig->mount.text, "folder").text, 0755));
}

static void test_writing_resumes_after_rm_and_gc(void **state) {
    struct disk *const d = start(state);
    for (int round = 0; round < 2; round++) {
        add_folder(d);
        add_files_until_full(d);
        assert_true(d->next_file - d->first_file > files_in_part(d, 3));
        assert_can_make_room(d);
    }
}

static void test_rm_and_gc_work_when_another_fills_the_disk(void **state) {
    struct disk *const d = start(state);
    add_folder(d);
    add_files(d, files_in_part(d, 2));
    fill_behind_its_back(d);
    add_files_until_full(d);
    fill_behind_its_back(d);
    assert_can_make_room(d);
}

static void test_rm_and_gc_work_when_the_disk_was_full_before_the_mount(void **state) {
    struct disk *const d = start(state);
    add_folder(d);
    add_files(d, files_in_part(d, 2));
    mount_rig_kill(d->rig);
    fill_behind_its_back(d);
    mount_rig_mount(d->rig, NULL);
    assert_false(add_file(d));
    assert_can_make_room(d);
}

static void test_what_write_accepted_for_open_files_is_stored(void **state) {
    struct disk *const d = start(state);
    static uint8_t bytes[WRITE_BYTES];
    int fds[OPEN_FILES];
    struct buf accepted[OPEN_FILES] = {0};
    struct rng rng = rng_for_test(1);
    for (uint32_t i = 0; i < OPEN_FILES; i++)
        fds[i] = assert_sys(open(path_of(d, i).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    for (uint32_t i = 0;; i = (i + 1) % OPEN_FILES) {
        rng_fill(&rng, bytes, sizeof bytes);
        const ssize_t done = write(fds[i], bytes, sizeof bytes);
        if (done < 0) break;
        buf_put(&accepted[i], slice_of(bytes, (size_t)done));
        assert_true(accepted[i].len < d->mib * VV_MIB);
    }
    assert_int_equal(errno, ENOSPC);
    for (uint32_t i = 0; i < OPEN_FILES; i++) assert_sys(close(fds[i]));
    assert_survives_a_kill(d);
    for (uint32_t i = 0; i < OPEN_FILES; i++) {
        assert_file_holds(path_of(d, i).text, buf_slice(&accepted[i]));
        assert_sys(unlink(path_of(d, i).text));
        buf_free(&accepted[i]);
    }
    forget_history(d);
    add_files(d, files_in_part(d, 4));
}

/* The mount has only the reserve's named part, in which a rewrite of a pack that keeps most of its
 * blobs does not fit. */
static void test_gc_makes_its_own_room_for_larger_rewrites(void **state) {
    struct disk *const d = start(state);
    add_files(d, files_in_part(d, 2));
    mount_rig_unmount(d->rig);
    fill_behind_its_back(d);
    mount_rig_mount(d->rig, NULL);
    /* Of the six files in each pack, all but one go from the last and two from the others. */
    const uint32_t last_pack = d->next_file / 6 * 6 - 6;
    for (uint32_t file = 0; file < last_pack + 5; file++)
        if (file >= last_pack || file % 3 == 0) assert_sys(unlink(path_of(d, file).text));
    forget_history(d);
    assert_file_holds(path_of(d, 1).text, content_of(d, 1));
}

static void test_writing_resumes_when_another_frees_the_disk(void **state) {
    struct disk *const d = start(state);
    add_files(d, files_in_part(d, 8));
    fill_behind_its_back(d);
    add_files_until_full(d);
    assert_survives_a_kill(d);
    assert_sys(unlink(path_join(d->root.text, "filler").text));
    const int root = assert_sys(open(d->root.text, O_RDONLY | O_CLOEXEC));
    assert_sys(syncfs(root)); /* Only then does ext4 hand the blocks out again. */
    assert_sys(close(root));
    add_files(d, files_in_part(d, 8));
    assert_survives_a_kill(d);
}

#define DISK_TEST(test, disk_kind, size, bytes)                                                    \
    {                                                                                              \
#test " " #disk_kind " " #size " " #bytes, test, setup, teardown, &(struct disk) {         \
            .kind = (disk_kind), .mib = (size), .file_bytes = (bytes)                              \
        }                                                                                          \
    }

#define ON_EACH_DISK(test)                                                                         \
    DISK_TEST(test, DISK_TMPFS, 16, SMALL_FILE_BYTES),                                             \
        DISK_TEST(test, DISK_TMPFS, 16, BIG_FILE_BYTES),                                           \
        DISK_TEST(test, DISK_EXT4, ext4_mib, BIG_FILE_BYTES)

int main(void) {
    const uint32_t ext4_mib = (uint32_t)test_setting("VARVE_DISK_MIB", 32);
    const struct CMUnitTest tests[] = {
        ON_EACH_DISK(test_writing_resumes_after_rm_and_gc),
        ON_EACH_DISK(test_rm_and_gc_work_when_another_fills_the_disk),
        ON_EACH_DISK(test_rm_and_gc_work_when_the_disk_was_full_before_the_mount),
        ON_EACH_DISK(test_writing_resumes_when_another_frees_the_disk),
        DISK_TEST(test_what_write_accepted_for_open_files_is_stored, DISK_TMPFS, 16,
                  BIG_FILE_BYTES),
        DISK_TEST(test_gc_makes_its_own_room_for_larger_rewrites, DISK_TMPFS, 128, BIG_FILE_BYTES),
    };
    return RUN_TESTS(tests);
}
