/* Holes: making them, finding them and counting them. */
#include <sys/mman.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

enum {
    PUNCH = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
};

static void test_blocks_count_what_is_not_a_hole(struct volume *v) {
    static const uint8_t zeros[CHUNK];
    const int fd = open_file("f", O_RDWR | O_CREAT);
    assert_sys(ftruncate(fd, TIB));
    assert_int_equal(bytes_used("f"), 0);
    write_at(fd, 0, slice_of(zeros, CHUNK)); /* However well it compresses. */
    write_at(fd, TIB / 2, noise(1));
    write_at(fd, TIB / 2 + 1, noise(PAGE));
    assert_int_equal(bytes_used("f"), CHUNK + 2 * PAGE);
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_int_equal(bytes_used("f"), CHUNK + 2 * PAGE);
    assert_sys(truncate("f", PAGE + 1));
    AROUND_REMOUNT(v) assert_int_equal(bytes_used("f"), 2 * PAGE);
}

static void assert_finds_three_pieces(int fd) {
    assert_int_equal(lseek(fd, 0, SEEK_HOLE), 0);
    assert_int_equal(lseek(fd, 0, SEEK_DATA), PAGE);
    assert_int_equal(lseek(fd, PAGE + 7, SEEK_DATA), PAGE + 7);
    assert_int_equal(lseek(fd, PAGE, SEEK_HOLE), 2 * PAGE);
    assert_int_equal(lseek(fd, 2 * PAGE, SEEK_DATA), MIB - PAGE);
    assert_int_equal(lseek(fd, MIB - PAGE, SEEK_HOLE), MIB + 2 * CHUNK);
    assert_int_equal(lseek(fd, 2 * MIB, SEEK_DATA), TIB);
    assert_int_equal(lseek(fd, TIB, SEEK_HOLE), TIB + 10);
    assert_errno(lseek(fd, TIB + 10, SEEK_DATA), ENXIO);
    assert_errno(lseek(fd, TIB + 10, SEEK_HOLE), ENXIO);
    assert_errno(lseek(fd, -1, SEEK_DATA), ENXIO);
}

static int write_three_pieces(const char *path) {
    const int fd = open_file(path, O_RDWR | O_CREAT);
    write_at(fd, PAGE, noise(PAGE));
    write_at(fd, MIB - PAGE, noise(PAGE + 2 * CHUNK));
    write_at(fd, TIB, noise(10));
    return fd;
}

static void test_seeking_finds_data_before_and_after_it_is_stored(struct volume *v) {
    int fd = write_three_pieces("f");
    assert_finds_three_pieces(fd);
    assert_sys(close(fd));
    AROUND_REMOUNT(v) {
        fd = open_file("f", O_RDONLY);
        assert_finds_three_pieces(fd);
        assert_sys(close(fd));
    }
}

static void test_seeking_finds_the_holes_of_the_past(struct volume *v) {
    assert_sys(close(write_three_pieces("f")));
    assert_sys(mkdir(".snapshots/then", 0777));
    file_write("f", noise(MIB));
    AROUND_REMOUNT(v) {
        const int fd = open_file(".snapshots/then/f", O_RDONLY);
        assert_finds_three_pieces(fd);
        assert_sys(close(fd));
    }
}

/* Calling a hole data is allowed, so this asks only that the byte lie in what is called data. */
static void assert_is_data(const char *path, off_t offset) {
    const int fd = open_file(path, O_RDONLY);
    assert_in_range(assert_sys(lseek(fd, 0, SEEK_DATA)), 0, (uint64_t)offset);
    assert_int_equal(lseek(fd, offset, SEEK_DATA), offset);
    assert_true(lseek(fd, offset, SEEK_HOLE) > offset);
    assert_sys(close(fd));
}

static void test_seeking_never_calls_mapped_data_a_hole(struct volume *v) {
    const int fd = open_file("f", O_RDWR | O_CREAT);
    assert_sys(ftruncate(fd, MIB));
    uint8_t *const bytes = map_shared(fd, MIB);
    bytes[5 * CHUNK] = 1;
    assert_is_data("f", 5 * CHUNK);
    assert_sys(close(fd));
    bytes[2 * CHUNK] = 1;
    assert_is_data("f", 2 * CHUNK);
    assert_sys(munmap(bytes, MIB));
    AROUND_REMOUNT(v) {
        assert_is_data("f", 2 * CHUNK);
        assert_is_data("f", 5 * CHUNK);
        assert_int_equal(bytes_used("f"), 2 * PAGE);
    }
}

static void test_seeking_finds_mapped_data_in_a_hole_that_was_cached_before(struct volume *v) {
    (void)v;
    int fd = open_file("f", O_RDONLY | O_CREAT);
    assert_sys(truncate("f", MIB));
    assert_zeros_at(fd, 0, MIB);
    assert_sys(close(fd));
    fd = open_file("f", O_RDWR);
    uint8_t *const bytes = map_shared(fd, MIB);
    bytes[5 * CHUNK] = 1;
    assert_is_data("f", 5 * CHUNK);
    assert_sys(munmap(bytes, MIB));
    assert_sys(close(fd));
}

/* tar --sparse stores a file without blocks as one hole, and neither seeks in it nor reads it. */
static void test_file_with_only_mapped_data_has_blocks(struct volume *v) {
    const int fd = open_file("f", O_RDWR | O_CREAT);
    assert_sys(ftruncate(fd, MIB));
    uint8_t *const bytes = map_shared(fd, MIB);
    (void)stat_of("f"); /* Now the kernel has attributes from before the store. */
    bytes[CHUNK] = 1;
    assert_true(bytes_used("f") > 0);
    assert_sys(munmap(bytes, MIB));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_int_equal(bytes_used("f"), PAGE);
}

static void test_truncating_then_extending_gives_zeros(struct volume *v) {
    static const off_t cuts[] = {0, 1, PAGE, PAGE + 1, CHUNK - 1, CHUNK, CHUNK + PAGE + 1};
    for (size_t i = 0; i < 2 * VV_COUNT(cuts); i++) {
        const int fd = open_file(path_format("%zu", i).text, O_RDWR | O_CREAT);
        write_at(fd, 0, noise(3 * CHUNK));
        if (i % 2) assert_sys(fsync(fd));
        assert_sys(ftruncate(fd, cuts[i / 2]));
        assert_sys(ftruncate(fd, 3 * CHUNK));
        assert_sys(close(fd));
    }
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < 2 * VV_COUNT(cuts); i++) {
            const int fd = open_file(path_format("%zu", i).text, O_RDONLY);
            assert_bytes_at(fd, 0, noise((size_t)cuts[i / 2]));
            assert_zeros_at(fd, cuts[i / 2], (size_t)(3 * CHUNK - cuts[i / 2]));
            assert_sys(close(fd));
        }
    }
}

static void test_fallocate_extends_but_never_shrinks_or_erases(struct volume *v) {
    int fd = open_file("f", O_RDWR | O_CREAT);
    write_at(fd, 0, noise(100));
    assert_sys(fallocate(fd, 0, 50, MIB - 50));
    assert_sys(fallocate(fd, 0, 0, 10));
    assert_sys(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 2 * MIB));
    assert_errno(fallocate(fd, 0, INT64_MAX, 1), EFBIG);
    assert_sys(close(fd));
    AROUND_REMOUNT(v) {
        assert_int_equal(stat_of("f").st_size, MIB);
        fd = open_file("f", O_RDONLY);
        assert_bytes_at(fd, 0, noise(100));
        assert_zeros_at(fd, 100, MIB - 100);
        assert_sys(close(fd));
    }
}

static void test_punching_and_zeroing_clear_exactly_their_range(struct volume *v) {
    enum {
        SIZE = 4 * CHUNK + 100
    };
    static const struct {
        off_t from, to;
    } ranges[] = {{10, 20},           {PAGE - 1, 3 * PAGE + 1}, {CHUNK, 2 * CHUNK},
                  {1, 3 * CHUNK + 1}, {3 * CHUNK + 5, SIZE},    {0, SIZE}};
    static const int modes[] = {PUNCH, FALLOC_FL_ZERO_RANGE};
    const size_t count = VV_COUNT(ranges) * 4; /* Each mode, on stored and on buffered data. */
    for (size_t i = 0; i < count; i++) {
        const int fd = open_file(path_format("%zu", i).text, O_RDWR | O_CREAT);
        write_at(fd, 0, noise(SIZE));
        if (i / 2 % 2) assert_sys(fsync(fd));
        const off_t from = ranges[i / 4].from;
        assert_sys(fallocate(fd, modes[i % 2], from, ranges[i / 4].to - from));
        assert_sys(close(fd));
    }
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < count; i++) {
            static uint8_t wanted[SIZE];
            memcpy(wanted, noise(SIZE).ptr, SIZE);
            memset(wanted + ranges[i / 4].from, 0, (size_t)(ranges[i / 4].to - ranges[i / 4].from));
            assert_file_holds(path_format("%zu", i).text, slice_of(wanted, SIZE));
        }
    }
}

static void test_punching_frees_whole_pages(struct volume *v) {
    file_write("f", noise(4 * CHUNK));
    int fd = open_file("f", O_RDWR);
    assert_sys(fallocate(fd, PUNCH, PAGE - 1, 2 * CHUNK + 2));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) {
        assert_int_equal(bytes_used("f"), 2 * CHUNK);
        fd = open_file("f", O_RDONLY);
        assert_int_equal(lseek(fd, 0, SEEK_HOLE), PAGE);
        assert_int_equal(lseek(fd, PAGE, SEEK_DATA), 2 * CHUNK + PAGE);
        assert_sys(close(fd));
    }
}

static void test_only_zeroing_reaches_past_the_end(struct volume *v) {
    const int fd = open_file("f", O_RDWR | O_CREAT);
    write_at(fd, 0, noise(100));
    assert_sys(fallocate(fd, PUNCH, 90, TIB));
    assert_sys(fallocate(fd, FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE, 80, MIB));
    assert_int_equal(stat_of_fd(fd).st_size, 100);
    assert_sys(fallocate(fd, FALLOC_FL_ZERO_RANGE, 70, MIB - 70));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_int_equal(stat_of("f").st_size, MIB);
}

static void test_file_may_have_the_largest_size(struct volume *v) {
    int fd = open_file("f", O_RDWR | O_CREAT);
    write_at(fd, INT64_MAX - MIB, noise(10));
    assert_sys(ftruncate(fd, INT64_MAX));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) {
        fd = open_file("f", O_RDONLY);
        assert_int_equal(stat_of_fd(fd).st_size, INT64_MAX);
        assert_int_equal(lseek(fd, 0, SEEK_DATA), (INT64_MAX - MIB) / PAGE * PAGE);
        assert_bytes_at(fd, INT64_MAX - MIB, noise(10));
        assert_sys(close(fd));
    }
    fd = open_file("f", O_RDWR);
    assert_sys(fallocate(fd, PUNCH, 0, INT64_MAX));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_int_equal(bytes_used("f"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_blocks_count_what_is_not_a_hole),
        ON_BOTH(test_seeking_finds_data_before_and_after_it_is_stored),
        ON_VARVE(test_seeking_finds_the_holes_of_the_past),
        ON_BOTH(test_seeking_never_calls_mapped_data_a_hole),
        ON_BOTH(test_seeking_finds_mapped_data_in_a_hole_that_was_cached_before),
        ON_BOTH(test_file_with_only_mapped_data_has_blocks),
        ON_BOTH(test_truncating_then_extending_gives_zeros),
        ON_BOTH(test_fallocate_extends_but_never_shrinks_or_erases),
        ON_BOTH(test_punching_and_zeroing_clear_exactly_their_range),
        ON_BOTH(test_punching_frees_whole_pages),
        ON_BOTH(test_only_zeroing_reaches_past_the_end),
        ON_VARVE(test_file_may_have_the_largest_size),
    };
    return RUN_TESTS(tests);
}
