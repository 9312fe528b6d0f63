#include "tests/fuse/mount/calls.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/fuse/mount/listing.h"
#include "tests/support/test.h"

#define CHOOSE(a, array) ((array)[(a)->choice % VV_COUNT(array)])

/* The owner keeps every right, so that an ordinary user can list and remove the tree. */
static mode_t mode_of(const struct call_arguments *a) {
    return (a->choice & ALLPERMS) | S_IRWXU;
}

static int64_t digest(const void *bytes, size_t len) {
    return (int64_t)(XXH3_64bits(bytes, len) >> 1);
}

static int open_path(const struct call_site *site, const struct call_arguments *a, int flags) {
    return openat(site->root, a->path.text, flags | O_CLOEXEC | O_NONBLOCK, mode_of(a));
}

static int64_t close_after(int fd, int64_t result) {
    const int cause = errno;
    assert_sys(close(fd));
    errno = cause;
    return result;
}

static int64_t read_digest(int fd, const struct call_arguments *a) {
    static uint8_t bytes[CALL_MAX_BYTES];
    const ssize_t got = pread(fd, bytes, a->bytes.len, a->offset);
    return got < 0 ? -1 : digest(bytes, (size_t)got);
}

static int64_t stat_digest(int result, const struct stat *st) {
    if (result < 0) return -1;
    const bool is_directory = S_ISDIR(st->st_mode);
    const uint64_t fields[] = {st->st_mode, st->st_uid, st->st_gid, is_directory ? 0 : st->st_nlink,
                               is_directory ? 0 : (uint64_t)st->st_size};
    return digest(fields, sizeof fields);
}

/* ---- By path ---- */

static int64_t save_file(struct call_site *site, const struct call_arguments *a) {
    const int fd = open_path(site, a, O_WRONLY | O_CREAT | O_TRUNC);
    return fd < 0 ? -1 : close_after(fd, write(fd, a->bytes.ptr, a->bytes.len));
}

static int64_t patch_file(struct call_site *site, const struct call_arguments *a) {
    const int fd = open_path(site, a, O_WRONLY);
    return fd < 0 ? -1 : close_after(fd, pwrite(fd, a->bytes.ptr, a->bytes.len, a->offset));
}

static int64_t read_file(struct call_site *site, const struct call_arguments *a) {
    const int fd = open_path(site, a, O_RDONLY);
    return fd < 0 ? -1 : close_after(fd, read_digest(fd, a));
}

static int64_t write_through_mapping(struct call_site *site, const struct call_arguments *a) {
    const int fd = open_path(site, a, O_RDWR);
    if (fd < 0) return -1;
    struct stat st;
    assert_sys(fstat(fd, &st));
    const size_t size = (size_t)st.st_size;
    uint8_t *const map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED) return close_after(fd, -1);
    const size_t offset = (size_t)a->offset % size;
    memcpy(map + offset, a->bytes.ptr, VV_MIN(a->bytes.len, size - offset));
    const int64_t seen = digest(map, size);
    assert_sys(munmap(map, size));
    return close_after(fd, seen);
}

static int64_t truncate_file(struct call_site *site, const struct call_arguments *a) {
    const int fd = open_path(site, a, O_WRONLY);
    return fd < 0 ? -1 : close_after(fd, ftruncate(fd, a->offset));
}

static int64_t stat_path(struct call_site *site, const struct call_arguments *a) {
    struct stat st;
    return stat_digest(fstatat(site->root, a->path.text, &st, AT_SYMLINK_NOFOLLOW), &st);
}

static int64_t make_directory(struct call_site *site, const struct call_arguments *a) {
    return mkdirat(site->root, a->path.text, mode_of(a));
}

static int64_t make_fifo(struct call_site *site, const struct call_arguments *a) {
    return mkfifoat(site->root, a->path.text, mode_of(a));
}

static int64_t make_symlink(struct call_site *site, const struct call_arguments *a) {
    /* Relative and without "..", so it never leads out of the tree. Some hosts limit its length. */
    return symlinkat(path_format("%.200s", a->other.text).text, site->root, a->path.text);
}

static int64_t make_link(struct call_site *site, const struct call_arguments *a) {
    return linkat(site->root, a->path.text, site->root, a->other.text, 0);
}

static int64_t remove_file(struct call_site *site, const struct call_arguments *a) {
    return unlinkat(site->root, a->path.text, 0);
}

static int64_t remove_directory(struct call_site *site, const struct call_arguments *a) {
    return unlinkat(site->root, a->path.text, AT_REMOVEDIR);
}

static int64_t rename_path(struct call_site *site, const struct call_arguments *a) {
    static const unsigned modes[] = {0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    const int result =
        renameat2(site->root, a->path.text, site->root, a->other.text, CHOOSE(a, modes));
    if (result < 0 && errno == EEXIST && CHOOSE(a, modes) == 0) errno = ENOTEMPTY; /* XFS. */
    return result;
}

static int64_t change_mode(struct call_site *site, const struct call_arguments *a) {
    return fchmodat(site->root, a->path.text, mode_of(a), 0);
}

static int64_t change_owner(struct call_site *site, const struct call_arguments *a) {
    static const uid_t users[] = {(uid_t)-1, 0, 1000};
    static const gid_t groups[] = {(gid_t)-1, 0, 100, 65534};
    return fchownat(site->root, a->path.text, CHOOSE(a, users), CHOOSE(a, groups),
                    AT_SYMLINK_NOFOLLOW);
}

static int64_t change_time(struct call_site *site, const struct call_arguments *a) {
    const struct timespec old = {a->choice % LISTING_OLD_SECONDS, a->offset};
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, old};
    return utimensat(site->root, a->path.text, times, AT_SYMLINK_NOFOLLOW);
}

/* ---- On files that stay open, whatever becomes of their names ---- */

static int64_t close_slot(struct call_site *site, const struct call_arguments *a) {
    const int fd = site->slots[a->slot];
    site->slots[a->slot] = -1;
    return close(fd);
}

static int64_t open_slot(struct call_site *site, const struct call_arguments *a) {
    static const int flags[] = {O_RDWR,
                                O_RDWR,
                                O_RDWR | O_CREAT,
                                O_RDWR | O_TRUNC,
                                O_RDONLY,
                                O_WRONLY,
                                O_RDWR | O_APPEND,
                                O_WRONLY | O_APPEND,
                                O_RDWR | O_CREAT | O_EXCL};
    const int fd = open_path(site, a, CHOOSE(a, flags));
    if (fd < 0) return -1;
    struct stat st;
    assert_sys(fstat(fd, &st));
    if (!S_ISREG(st.st_mode)) return close_after(fd, 0);
    if (site->slots[a->slot] >= 0) assert_sys(close_slot(site, a));
    site->slots[a->slot] = fd;
    return 0;
}

static int64_t write_slot(struct call_site *site, const struct call_arguments *a) {
    return pwrite(site->slots[a->slot], a->bytes.ptr, a->bytes.len, a->offset);
}

static int64_t read_slot(struct call_site *site, const struct call_arguments *a) {
    const int fd = site->slots[a->slot];
    /* Sends half of the reads to the daemon, and not to the kernel's cache. */
    if (a->choice % 2) (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return read_digest(fd, a);
}

static int64_t truncate_slot(struct call_site *site, const struct call_arguments *a) {
    return ftruncate(site->slots[a->slot], a->offset);
}

static int64_t stat_slot(struct call_site *site, const struct call_arguments *a) {
    struct stat st;
    return stat_digest(fstat(site->slots[a->slot], &st), &st);
}

static int64_t sync_slot(struct call_site *site, const struct call_arguments *a) {
    return fsync(site->slots[a->slot]);
}

#define CALL(function, how_often) .name = #function, .run = (function), .weight = (how_often)

const struct call calls[] = {
    {CALL(save_file, 12)},
    {CALL(patch_file, 10), .path = CALL_ON_FILE},
    {CALL(read_file, 8), .path = CALL_ON_FILE},
    {CALL(write_through_mapping, 2), .path = CALL_ON_FILE},
    {CALL(truncate_file, 4), .path = CALL_ON_FILE},
    {CALL(stat_path, 4)},
    {CALL(make_directory, 5), .path = CALL_ON_NOTHING},
    {CALL(make_fifo, 1), .path = CALL_ON_NOTHING},
    {CALL(make_symlink, 2), .path = CALL_ON_NOTHING},
    {CALL(make_link, 4), .path = CALL_ON_FILE, .other = CALL_ON_NOTHING},
    {CALL(remove_file, 12), .path = CALL_ON_EXISTING},
    {CALL(remove_directory, 4), .path = CALL_ON_DIRECTORY},
    {CALL(rename_path, 12), .path = CALL_ON_EXISTING},
    {CALL(change_mode, 2), .path = CALL_ON_EXISTING},
    {CALL(change_owner, 2), .path = CALL_ON_EXISTING},
    {CALL(change_time, 5), .path = CALL_ON_EXISTING},
    {CALL(open_slot, 6), .path = CALL_ON_FILE},
    {CALL(close_slot, 1)},
    {CALL(write_slot, 20)},
    {CALL(read_slot, 10)},
    {CALL(truncate_slot, 4)},
    {CALL(stat_slot, 3)},
    {CALL(sync_slot, 1)},
};

const size_t call_count = VV_COUNT(calls);
