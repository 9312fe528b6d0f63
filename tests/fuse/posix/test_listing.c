/* Reading directories, also while they change. */
#include <dirent.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"
#include "tests/support/command.h"

enum {
    NAMES = 1500, /* Several buffers of the C library's, and many of the kernel's. */
    ENTRIES = NAMES + 2,
};

static struct path staying_name(int number) {
    return path_format("%d stays, under a name that takes up room in a buffer", number);
}

static void make_staying_names(void) {
    make_file(staying_name(0).text, 0666);
    for (int i = 1; i < NAMES; i++) assert_sys(link(staying_name(0).text, staying_name(i).text));
}

static DIR *open_listing(void) {
    DIR *const dir = opendir(".");
    assert_non_null(dir);
    return dir;
}

static const struct dirent *next_entry(DIR *dir) {
    errno = 0;
    const struct dirent *const entry = readdir(dir);
    assert_int_equal(errno, 0);
    return entry;
}

/* Calls `meddle`, unless it is NULL, after each of the names that stay. */
static void assert_lists_each_once(void (*meddle)(int number)) {
    int seen[NAMES] = {0};
    DIR *const dir = open_listing();
    for (const struct dirent *entry; (entry = next_entry(dir));) {
        if (!strstr(entry->d_name, "stays")) continue;
        const int number = (int)strtol(entry->d_name, NULL, 10);
        assert_in_range(number, 0, NAMES - 1);
        assert_int_equal(seen[number]++, 0);
        if (meddle) meddle(number);
    }
    assert_sys(closedir(dir));
    for (int i = 0; i < NAMES; i++) assert_int_equal(seen[i], 1);
}

static void add_or_remove_a_name(int number) {
    const struct path name = path_format("passing %d", number);
    if (unlink(name.text) < 0) assert_sys(link(staying_name(0).text, name.text));
    /* Another reader refills the kernel's copy of the listing under the first one. */
    if (number % 300 == 0) assert_lists_each_once(NULL);
}

static void test_listing_has_each_staying_name_once(struct volume *v) {
    make_staying_names();
    AROUND_REMOUNT(v) assert_lists_each_once(add_or_remove_a_name);
}

static bool churn_until_stopped(int unused) {
    (void)unused;
    if (mkdir("passing 0", 0777) < 0) return false;
    for (int i = 0; access("stop", F_OK) < 0; i++) {
        const struct path from = path_format("passing %d", i);
        if (rename(from.text, path_format("passing %d", i + 1).text) < 0) return false;
    }
    return true;
}

static void test_listing_beside_a_busy_process_has_each_staying_name_once(struct volume *v) {
    make_staying_names();
    volume_remount(v);
    const pid_t child = start_child(churn_until_stopped, 0);
    for (int i = 0; i < 20; i++) assert_lists_each_once(NULL);
    make_file("stop", 0666);
    assert_int_equal(command_wait(child), 0);
}

static void remove_the_name(int number) {
    assert_sys(unlink(staying_name(number).text));
}

static void test_removing_each_listed_name_empties_the_directory(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    assert_sys(chdir("d"));
    make_staying_names();
    assert_lists_each_once(remove_the_name);
    volume_remount(v);
    assert_sys(rmdir("d"));
}

static void test_seekdir_returns_to_any_place_even_after_a_remount(struct volume *v) {
    static long places[ENTRIES + 1];
    static char names[ENTRIES][NAME_MAX + 1];
    make_staying_names();
    DIR *dir = open_listing();
    for (int i = 0; i < ENTRIES; i++) {
        const struct dirent *const entry = next_entry(dir);
        assert_non_null(entry);
        memcpy(names[i], entry->d_name, strlen(entry->d_name) + 1);
        places[i + 1] = telldir(dir);
    }
    assert_sys(closedir(dir));
    AROUND_REMOUNT(v) {
        dir = open_listing();
        for (int i = ENTRIES - 1; i >= 0; i -= i < 50 ? 1 : 37) {
            seekdir(dir, places[i]);
            const struct dirent *const entry = next_entry(dir);
            assert_non_null(entry);
            assert_string_equal(entry->d_name, names[i]);
        }
        seekdir(dir, places[ENTRIES]);
        assert_null(next_entry(dir));
        assert_sys(closedir(dir));
    }
}

static int count_from_the_start(DIR *dir) {
    rewinddir(dir);
    int count = 0;
    while (next_entry(dir)) count++;
    return count;
}

static void test_rewinddir_sees_changes(struct volume *v) {
    AROUND_REMOUNT(v) {
        DIR *const dir = open_listing();
        assert_int_equal(count_from_the_start(dir), 2);
        make_file("f", 0666);
        assert_int_equal(count_from_the_start(dir), 3);
        assert_sys(unlink("f"));
        assert_int_equal(count_from_the_start(dir), 2);
        assert_sys(closedir(dir));
    }
}

static void test_entries_have_their_types_and_numbers(struct volume *v) {
    static const mode_t types[] = {S_IFREG, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK};
    for (size_t i = 0; i < VV_COUNT(types); i++)
        assert_sys(mknod(path_format("%zu", i).text, types[i], 0));
    assert_sys(mkdir("dir", 0777));
    assert_sys(symlink("dir", "link"));
    AROUND_REMOUNT(v) {
        DIR *const dir = open_listing();
        size_t count = 0;
        for (const struct dirent *entry; (entry = next_entry(dir));) {
            if (strcmp(entry->d_name, "..") == 0) continue; /* It lies outside the mount. */
            assert_int_equal(entry->d_type, IFTODT(stat_of(entry->d_name).st_mode));
            assert_int_equal(entry->d_ino, stat_of(entry->d_name).st_ino);
            count++;
        }
        assert_int_equal(count, VV_COUNT(types) + 3);
        assert_sys(closedir(dir));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_listing_has_each_staying_name_once),
        ON_BOTH(test_listing_beside_a_busy_process_has_each_staying_name_once),
        ON_BOTH(test_removing_each_listed_name_empties_the_directory),
        ON_BOTH(test_seekdir_returns_to_any_place_even_after_a_remount),
        ON_BOTH(test_rewinddir_sees_changes),
        ON_BOTH(test_entries_have_their_types_and_numbers),
    };
    return RUN_TESTS(tests);
}
