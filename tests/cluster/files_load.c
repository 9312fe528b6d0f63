/* The client that works in a mount. Each version of a file has content that follows from its
 * number, so any wrong byte shows. File 0 grows by a record for each version, and the others are
 * replaced by renaming. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/thread.h"
#include "tests/cluster/history.h"
#include "tests/support/rng.h"

enum {
    JOURNAL = 0,
    RECORD_BYTES = 256, /* It divides a page, so that the kernel never splits a record's write. */
    MOST_SMALL_BYTES = 6000,
    MOST_LARGE_BYTES = 200 * 1000, /* Several chunks, each a blob. */
    LARGE_ONE_IN = 16,
    MOST_REST_MS = 1000,
};

struct name {
    char text[sizeof "4294967295"];
};

static struct name name_of(uint32_t file) {
    struct name name;
    (void)snprintf(name.text, sizeof name.text, "%u", file);
    return name;
}

/* Appends the record that this version adds to the journal, or another file's whole content. */
static void put_version(struct buf *out, uint32_t file, uint64_t version) {
    struct rng rng = {version * MOUNT_FILES + file};
    const uint32_t most = rng_one_in(&rng, LARGE_ONE_IN) ? MOST_LARGE_BYTES : MOST_SMALL_BYTES;
    const size_t len = file == JOURNAL ? RECORD_BYTES - sizeof version : rng_between(&rng, 1, most);
    buf_put_u64(out, version);
    rng_fill(&rng, buf_extend(out, len), len);
}

/* A missing file reads as empty, which is version 0. */
static int read_file(uint32_t file, struct buf *out, vv_error *err) {
    const int fd = open(name_of(file).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return errno == ENOENT ? 0 : vv_fail_errno(err, "open file %u", file);
    ssize_t got = 0;
    for (uint8_t bytes[1 << 16]; (got = read(fd, bytes, sizeof bytes)) > 0;)
        buf_put(out, slice_of(bytes, (size_t)got));
    if (got < 0) (void)vv_fail_errno(err, "read file %u", file);
    close(fd);
    return got < 0 ? vv_error_code(err) : 0;
}

static int find_version(uint32_t file, uint64_t *version, vv_error *err) {
    struct buf found = {0};
    struct buf wanted = {0};
    int status = read_file(file, &found, err);
    *version = file == JOURNAL               ? found.len / RECORD_BYTES
               : found.len < sizeof *version ? 0
                                             : load_u64(found.ptr);
    for (uint64_t v = file == JOURNAL ? 1 : VV_MAX(*version, 1); v <= *version; v++)
        put_version(&wanted, file, v);
    if (status == 0 && !slice_equal(buf_slice(&found), buf_slice(&wanted)))
        status = vv_fail(err, -EBADMSG, "file %u has wrong bytes", file);
    buf_free(&found);
    buf_free(&wanted);
    return status;
}

static int check_file(uint32_t file, const struct file_history *h, uint64_t *version,
                      vv_error *err) {
    if (find_version(file, version, err) < 0) return vv_error_code(err);
    if (*version >= h->synced && *version <= h->begun) return 0;
    return vv_fail(err, -EBADMSG,
                   "file %u has version %" PRIu64 ", but %" PRIu64 " was synced and %" PRIu64
                   " begun",
                   file, *version, h->synced, h->begun);
}

static bool write_and_sync(const char *name, int flags, vv_slice bytes) {
    const int fd = open(name, flags | O_CLOEXEC, 0644);
    const bool is_synced =
        fd >= 0 && (bytes.len == 0 || write(fd, bytes.ptr, bytes.len) == (ssize_t)bytes.len) &&
        fsync(fd) == 0;
    const int cause = errno;
    if (fd >= 0) close(fd);
    errno = cause;
    return is_synced;
}

static int write_next_version(uint32_t file, struct file_history *h, vv_error *err) {
    struct buf bytes = {0};
    put_version(&bytes, file, ++h->begun);
    const struct name name = name_of(file);
    errno = EIO; /* For a short write. */
    const bool is_synced =
        file == JOURNAL
            ? write_and_sync(name.text, O_WRONLY | O_CREAT | O_APPEND, buf_slice(&bytes))
            : write_and_sync("new", O_WRONLY | O_CREAT | O_TRUNC, buf_slice(&bytes)) &&
                  rename("new", name.text) == 0 && write_and_sync(".", O_RDONLY, SLICE_EMPTY);
    const int status = is_synced ? 0 : vv_fail_errno(err, "write file %u", file);
    if (is_synced) h->synced = h->begun;
    buf_free(&bytes);
    return status;
}

int files_work(struct history *history, uint32_t mount, uint64_t seed, vv_error *err) {
    struct mount_history *const now = &history->mounts[mount % 2];
    const struct mount_history *const before = &history->mounts[(mount + 1) % 2];
    for (uint32_t file = 0; file < MOUNT_FILES; file++) {
        struct file_history *const h = &now->files[file];
        if (check_file(file, &before->files[file], &h->inherited, err) < 0)
            return vv_error_code(err);
        h->synced = h->begun = h->inherited;
    }
    struct rng rng = {seed};
    do {
        const int64_t began_ns = thread_now_ns();
        const uint32_t file = rng_one_in(&rng, 2) ? JOURNAL : rng_below(&rng, MOUNT_FILES);
        uint64_t version = 0;
        if (write_next_version(file, &now->files[file], err) < 0 ||
            (file != JOURNAL && check_file(file, &now->files[file], &version, err) < 0))
            return vv_error_code(err);
        now->served_ns = began_ns;
        history->file_syncs++;
        thread_sleep_ms(rng_below(&rng, MOST_REST_MS));
    } while (!history->is_over);
    return 0;
}
