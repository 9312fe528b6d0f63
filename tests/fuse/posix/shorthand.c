#include "tests/fuse/posix/shorthand.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fs/core/mounted.h"
#include "tests/support/rng.h"

int open_file(const char *path, int flags) {
    const int fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd < 0) test_fail("open %s: %s", path, strerror(errno));
    return fd;
}

void make_file(const char *path, mode_t mode) {
    assert_sys(close(assert_sys(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode))));
}

struct stat stat_of_fd(int fd) {
    struct stat st;
    assert_sys(fstat(fd, &st));
    return st;
}

mode_t permissions_of(const char *path) {
    return stat_of(path).st_mode & ALLPERMS;
}

off_t bytes_used(const char *path) {
    return stat_of(path).st_blocks * S_BLKSIZE;
}

uint8_t *map_shared(int fd, size_t len) {
    uint8_t *const bytes = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) test_fail("mmap: %s", strerror(errno));
    return bytes;
}

vv_slice noise(size_t len) {
    static _Alignas(PAGE) uint8_t bytes[NOISE_BYTES]; /* Aligned for O_DIRECT. */
    static bool is_filled;
    if (!is_filled) rng_fill(&(struct rng){1}, bytes, sizeof bytes);
    is_filled = true;
    assert_true(len <= sizeof bytes);
    return slice_of(bytes, len);
}

void write_at(int fd, off_t offset, vv_slice bytes) {
    assert_int_equal(assert_sys(pwrite(fd, bytes.ptr, bytes.len, offset)), bytes.len);
}

void assert_bytes_at(int fd, off_t offset, vv_slice wanted) {
    static _Alignas(PAGE) uint8_t got[NOISE_BYTES];
    assert_true(wanted.len <= sizeof got);
    const int len = assert_sys(pread(fd, got, wanted.len, offset));
    assert_slice_equal(slice_of(got, (size_t)len), wanted);
}

void assert_zeros_at(int fd, off_t offset, size_t len) {
    uint8_t *const zeros = test_alloc(len);
    assert_bytes_at(fd, offset, slice_of(zeros, len));
    free(zeros);
}
