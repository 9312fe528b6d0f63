/* Small files that the kernel is handed as they are opened, on a real mount. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tests/fs/core/mounted.h"
#include "tests/support/command.h"

enum {
    PAGE = 4096,
    ROUNDS = 2000,
};

static void test_opened_file_is_cached_and_ends_in_zeros(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "text");
    assert_sys(mkdir(".snapshots/s", 0755));
    mounted_remount(*state, NULL);
    struct utsname system;
    assert_sys(uname(&system));
    static const char *const paths[] = {"f", ".snapshots/s/f"};
    static const char wanted[PAGE] = "text";
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const int fd = assert_sys(open(paths[i], O_RDONLY));
        char *const bytes = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
        assert_true(bytes != MAP_FAILED);
        unsigned char residence;
        assert_sys(mincore(bytes, PAGE, &residence));
        assert_int_equal(residence & 1, strverscmp(system.release, "6.11") >= 0);
        assert_memory_equal(bytes, wanted, PAGE);
        assert_sys(munmap(bytes, PAGE));
        assert_sys(close(fd));
    }
}

static void test_open_leaves_a_dirty_page_alone(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "abc");
    const int fd = assert_sys(open("f", O_RDWR));
    char *const bytes = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(bytes != MAP_FAILED);
    /* After this one, the file no longer counts as cached. */
    const int direct = assert_sys(open("f", O_RDONLY | O_DIRECT));
    bytes[1] = 'B';
    assert_text("f", "aBc");
    assert_sys(close(direct));
    assert_sys(munmap(bytes, 3));
    assert_sys(close(fd));
    mounted_remount(*state, NULL);
    assert_text("f", "aBc");
}

static bool keep_opening(int flags) {
    while (access("stop", F_OK) < 0) (void)close(open("f", flags));
    return true;
}

/* Content that came too late would be stale, and would lengthen the file again. */
static void test_opens_race_with_writes_and_truncations(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "");
    const pid_t child = start_child(keep_opening, O_RDONLY);
    for (int i = 0; i < ROUNDS; i++) {
        struct path text = path_format("%d is long", i);
        put_text("f", text.text);
        if (i % 2) {
            assert_sys(truncate("f", 4));
            text.text[4] = '\0';
        }
        assert_int_equal(stat_of("f").st_size, strlen(text.text));
        assert_text("f", text.text);
    }
    put_text("stop", "");
    assert_int_equal(command_wait(child), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_opened_file_is_cached_and_ends_in_zeros),
        MOUNTED_TEST(test_open_leaves_a_dirty_page_alone),
        MOUNTED_TEST(test_opens_race_with_writes_and_truncations),
    };
    return RUN_TESTS(tests);
}
