/* copy_file_range: the right bytes, and no second copy of them in the store. */
#include <sys/mman.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"
#include "tests/support/command.h"
#include "tests/support/rng.h"

/* Returns how much there was to copy. One call may do less than it was asked. */
static size_t copy_range(int from, off_t from_offset, int to, off_t to_offset, size_t len) {
    size_t left = len;
    for (int done = 1; left > 0 && done > 0; left -= (size_t)done)
        done = assert_sys(copy_file_range(from, &from_offset, to, &to_offset, left, 0));
    return len - left;
}

/* On or next to the edge of a chunk or a page. */
static size_t near_an_edge(struct rng *rng) {
    static const size_t past[] = {0, 0, 0, 1, PAGE, CHUNK - 1};
    return rng_below(rng, 4) * CHUNK + RNG_PICK(rng, past);
}

static void test_any_range_copies_over_any_other(struct volume *v) {
    enum {
        SIZE = 3 * CHUNK + 100,
        FILES = 60
    };
    static uint8_t source[SIZE], wanted[FILES][8 * CHUNK];
    size_t sizes[FILES];
    memset(wanted, 0, sizeof wanted);
    memcpy(source, noise(SIZE).ptr, SIZE);
    memset(source + CHUNK, 0, CHUNK + PAGE);
    const int from = open_file("source", O_RDWR | O_CREAT);
    write_at(from, 0, noise(CHUNK));
    write_at(from, 2 * CHUNK + PAGE, slice_from(noise(SIZE), 2 * CHUNK + PAGE));

    struct rng rng = rng_for_test(1);
    for (size_t i = 0; i < FILES; i++) {
        const int to = open_file(path_format("%zu", i).text, O_RDWR | O_CREAT);
        sizes[i] = near_an_edge(&rng);
        rng_fill(&rng, wanted[i], sizes[i]);
        write_at(to, 0, slice_of(wanted[i], sizes[i]));
        const size_t start = near_an_edge(&rng), at = near_an_edge(&rng), len = near_an_edge(&rng);
        const size_t there = start < SIZE ? VV_MIN(len, SIZE - start) : 0;
        assert_int_equal(copy_range(from, (off_t)start, to, (off_t)at, len), there);
        assert_sys(close(to));
        if (there == 0) continue;
        memcpy(wanted[i] + at, source + start, there);
        sizes[i] = VV_MAX(sizes[i], at + there);
    }
    assert_sys(close(from));
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < FILES; i++)
            assert_file_holds(path_format("%zu", i).text, slice_of(wanted[i], sizes[i]));
    }
}

static void test_copy_within_a_file_may_not_overlap(struct volume *v) {
    int fd = open_file("f", O_RDWR | O_CREAT);
    write_at(fd, 0, noise(2 * CHUNK));
    assert_errno(copy_file_range(fd, &(off_t){0}, fd, &(off_t){PAGE}, CHUNK, 0), EINVAL);
    assert_int_equal(copy_range(fd, 0, fd, 2 * CHUNK, 2 * CHUNK), 2 * CHUNK);
    assert_sys(close(fd));
    AROUND_REMOUNT(v) {
        fd = open_file("f", O_RDONLY);
        assert_bytes_at(fd, 0, noise(2 * CHUNK));
        assert_bytes_at(fd, 2 * CHUNK, noise(2 * CHUNK));
        assert_sys(close(fd));
    }
}

static void test_copy_reads_and_updates_mappings(struct volume *v) {
    const int from = open_file("from", O_RDWR | O_CREAT), to = open_file("to", O_RDWR | O_CREAT);
    assert_sys(ftruncate(from, CHUNK));
    assert_sys(ftruncate(to, CHUNK));
    uint8_t *const source = map_shared(from, CHUNK), *const target = map_shared(to, CHUNK);
    memcpy(source, noise(CHUNK).ptr, CHUNK);
    memset(target, 'x', CHUNK);
    assert_int_equal(copy_range(from, 0, to, 0, CHUNK), CHUNK);
    assert_slice_equal(slice_of(target, CHUNK), noise(CHUNK));
    assert_sys(munmap(source, CHUNK));
    assert_sys(munmap(target, CHUNK));
    assert_sys(close(from));
    assert_sys(close(to));
    AROUND_REMOUNT(v) assert_file_holds("to", noise(CHUNK));
}

static void test_copy_and_original_go_their_own_ways(struct volume *v) {
    file_write("a", noise(MIB));
    assert_command_ok(ARGV("cp", "a", "b"));
    assert_command_ok(ARGV("cp", "b", "c"));
    put_text("a", "new");
    assert_sys(unlink("c"));
    AROUND_REMOUNT(v) {
        assert_file_holds("b", noise(MIB));
        assert_int_equal(bytes_used("b"), MIB);
    }
}

/* The store keeps equal bytes once however they came, so its size alone would prove nothing. */
static uint64_t bytes_read_by(pid_t process) {
    if (access("/proc/self/io", R_OK) < 0) test_cannot_run("this kernel does not count I/O");
    struct buf io = file_read(path_format("/proc/%d/io", process).text);
    const uint64_t count = strtoull((char *)io.ptr + strlen("rchar:"), NULL, 10);
    buf_free(&io);
    return count;
}

static void assert_cp_shares(struct volume *v, const char *original) {
    volume_remount(v);
    const off_t stored = volume_store_bytes(v);
    const uint64_t moved = bytes_read_by(v->rig->daemon);
    assert_command_ok(ARGV("cp", original, "copy"));
    assert_in_range(bytes_read_by(v->rig->daemon) - moved, 1, NOISE_BYTES / 16);
    assert_in_range((uint64_t)(volume_store_bytes(v) - stored), 1, NOISE_BYTES / 64);
    AROUND_REMOUNT(v) assert_file_holds("copy", noise(NOISE_BYTES - 1));
}

static void test_cp_shares_chunks(struct volume *v) {
    file_write("f", noise(NOISE_BYTES - 1));
    assert_cp_shares(v, "f");
}

static void test_cp_shares_chunks_with_a_view(struct volume *v) {
    file_write("f", noise(NOISE_BYTES - 1));
    assert_sys(mkdir(".snapshots/then", 0777));
    assert_sys(unlink("f"));
    assert_cp_shares(v, ".snapshots/then/f");
}

static void test_file_can_be_repaired_from_its_own_past(struct volume *v) {
    file_write("f", noise(MIB));
    assert_sys(mkdir(".snapshots/then", 0777));
    const int past = open_file(".snapshots/then/f", O_RDONLY), fd = open_file("f", O_RDWR);
    write_at(fd, CHUNK + 5, noise(2 * CHUNK));
    assert_int_equal(copy_range(past, PAGE, fd, PAGE, 4 * CHUNK), 4 * CHUNK);
    assert_sys(close(past));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_file_holds("f", noise(MIB));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_any_range_copies_over_any_other),
        ON_BOTH(test_copy_within_a_file_may_not_overlap),
        ON_BOTH(test_copy_reads_and_updates_mappings),
        ON_BOTH(test_copy_and_original_go_their_own_ways),
        ON_VARVE(test_cp_shares_chunks),
        ON_VARVE(test_cp_shares_chunks_with_a_view),
        ON_VARVE(test_file_can_be_repaired_from_its_own_past),
    };
    return RUN_TESTS(tests);
}
