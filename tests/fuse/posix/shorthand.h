/* System calls that must succeed. Any failure fails the test. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "tests/support/test.h"

enum {
    PAGE = 4 << 10,
    CHUNK = 64 << 10, /* varve's, whose edges are where its bugs would be. */
    MIB = 1 << 20,
    NOISE_BYTES = 8 * MIB,
};

#define TIB ((off_t)1 << 40)

int open_file(const char *path, int flags); /* Any new file gets mode 0666. */
void make_file(const char *path, mode_t mode);
struct stat stat_of_fd(int fd);
mode_t permissions_of(const char *path);
off_t bytes_used(const char *path); /* By st_blocks. */
uint8_t *map_shared(int fd, size_t len);

/* The first `len` of NOISE_BYTES fixed bytes that neither repeat nor compress. */
vv_slice noise(size_t len);

void write_at(int fd, off_t offset, vv_slice bytes);
void assert_bytes_at(int fd, off_t offset, vv_slice wanted);
void assert_zeros_at(int fd, off_t offset, size_t len);

#define assert_mode(path, mode) assert_int_equal(permissions_of(path), mode)

#define assert_same_time(got, wanted)                                                              \
    do {                                                                                           \
        assert_int_equal((got).tv_sec, (wanted).tv_sec);                                           \
        assert_int_equal((got).tv_nsec, (wanted).tv_nsec);                                         \
    } while (0)
