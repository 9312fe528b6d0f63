/* The daemon takes the paths that suit its kernel. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tests/fs/core/mounted.h"

/* The variable overrules uname, so that this fails if the tests on old kernels miss their paths. */
static bool is_linux_before(const char *release) {
    struct utsname system;
    assert_sys(uname(&system));
    return test_setting("VARVE_OLD_KERNEL", 0) || strverscmp(system.release, release) < 0;
}

/* A write that bypasses the cache drops the page. Nothing else does while it is mapped. */
static void test_writes_go_through_the_cache_only_before_linux_6_19(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "old");
    const int reader = assert_sys(open("f", O_RDONLY));
    const int writer = assert_sys(open("f", O_WRONLY));
    char *const bytes = mmap(NULL, 3, PROT_READ, MAP_SHARED, reader, 0);
    assert_true(bytes != MAP_FAILED);
    assert_memory_equal(bytes, "old", 3);

    assert_int_equal(write(writer, "new", 3), 3);
    unsigned char residence;
    assert_sys(mincore(bytes, 3, &residence));
    assert_int_equal(residence & 1, is_linux_before("6.19"));
    assert_memory_equal(bytes, "new", 3);

    assert_sys(munmap(bytes, 3));
    assert_sys(close(writer));
    assert_sys(close(reader));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_writes_go_through_the_cache_only_before_linux_6_19),
    };
    return RUN_TESTS(tests);
}
