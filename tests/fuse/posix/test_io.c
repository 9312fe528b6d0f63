/* The ways to read and write: mappings, appending, O_SYNC, O_DIRECT, locks and running programs. */
#include <linux/aio_abi.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/users.h"
#include "tests/fuse/posix/volume.h"
#include "tests/support/command.h"

enum {
    WRITERS = 4,
    RECORDS = 200,
    RECORD_BYTES = 1000, /* So that records straddle pages. */
};

static void run_writers(bool (*work)(int writer)) {
    pid_t children[WRITERS];
    for (int i = 0; i < WRITERS; i++) children[i] = start_child(work, i);
    for (int i = 0; i < WRITERS; i++) assert_int_equal(command_wait(children[i]), 0);
}

static void test_mapping_and_descriptor_see_each_other(struct volume *v) {
    enum {
        SIZE = 2 * CHUNK + 100
    };
    const int fd = open_file("f", O_RDWR | O_CREAT);
    assert_sys(ftruncate(fd, SIZE));
    uint8_t *const bytes = map_shared(fd, SIZE);
    memcpy(bytes + 10, noise(SIZE).ptr + 10, SIZE - 10);
    write_at(fd, 0, noise(10));
    assert_slice_equal(slice_of(bytes, SIZE), noise(SIZE));
    assert_bytes_at(fd, 0, noise(SIZE));
    bytes[SIZE] = 1; /* In the last page, but not in the file. */
    assert_sys(munmap(bytes, SIZE));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_file_holds("f", noise(SIZE));
}

static bool map_every_fourth_byte(int writer) {
    const int fd = open("f", O_RDWR);
    uint8_t *const bytes = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) return false;
    const uint8_t *const wanted = noise(MIB).ptr;
    for (int i = writer; i < MIB; i += WRITERS) bytes[i] = wanted[i];
    return true;
}

static void test_processes_share_a_mapping(struct volume *v) {
    make_file("f", 0666);
    assert_sys(truncate("f", MIB));
    run_writers(map_every_fourth_byte);
    AROUND_REMOUNT(v) assert_file_holds("f", noise(MIB));
}

static int write_only_fd;

/* Writer 0 has the even bytes, and writer 1 the odd ones. */
static bool write_or_map_every_other_byte(int writer) {
    const uint8_t *const wanted = noise(PAGE).ptr;
    bool is_written = true;
    for (int i = 0; writer == 0 && i < PAGE; i += 2)
        is_written &= pwrite(write_only_fd, wanted + i, 1, i) == 1;
    if (writer == 0) return is_written;
    const int fd = open("f", O_RDWR);
    volatile uint8_t *const bytes = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) return false;
    for (int i = 1; i < PAGE; i += 2) {
        bytes[i] = wanted[i];
        usleep(1);
    }
    return true;
}

static void test_mapping_and_earlier_write_only_descriptor_share_a_page(struct volume *v) {
    write_only_fd = open_file("f", O_WRONLY | O_CREAT);
    assert_sys(ftruncate(write_only_fd, PAGE));
    const pid_t children[] = {start_child(write_or_map_every_other_byte, 0),
                              start_child(write_or_map_every_other_byte, 1)};
    for (size_t i = 0; i < VV_COUNT(children); i++) assert_int_equal(command_wait(children[i]), 0);
    assert_sys(close(write_only_fd));
    AROUND_REMOUNT(v) assert_file_holds("f", noise(PAGE));
}

enum {
    LONG_BYTES = 4 * MIB, /* The kernel sends such a write in pieces. */
    MAPPED_AT = MIB,
    LONG_ROUNDS = 40,
};

static bool keep_dirtying_a_page(int unused) {
    (void)unused;
    const int fd = open("f", O_RDWR);
    volatile uint8_t *const bytes = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, MAPPED_AT);
    if (bytes == MAP_FAILED) return false;
    for (; access("stop", F_OK) < 0; usleep(1000)) bytes[0] = 0;
    return true;
}

/* Directly, that page. Through the cache, scattered pages after it. */
static bool keep_reading(int flags) {
    const int fd = open("f", O_RDONLY | flags);
    bool is_read = posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM) == 0;
    uint8_t page[PAGE];
    for (off_t i = 0; access("stop", F_OK) < 0; i++) {
        const off_t at = MAPPED_AT + (flags & O_DIRECT ? 0 : i % 64 * 2 * PAGE);
        is_read &= pread(fd, page, PAGE, at) == PAGE;
        if (i % 64 == 63) (void)posix_fadvise(fd, MAPPED_AT + PAGE, MIB, POSIX_FADV_DONTNEED);
    }
    return is_read;
}

static void write_asynchronously(int fd, off_t offset, vv_slice bytes) {
    static aio_context_t context; /* Slow to destroy. */
    if (!context) assert_sys(syscall(SYS_io_setup, 1, &context));
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITE,
                           .aio_fildes = (uint32_t)fd,
                           .aio_buf = (uintptr_t)bytes.ptr,
                           .aio_nbytes = bytes.len,
                           .aio_offset = offset};
    struct io_event outcome;
    assert_int_equal(syscall(SYS_io_submit, context, 1, (struct iocb *[]){&request}), 1);
    assert_int_equal(syscall(SYS_io_getevents, context, 1, 1, &outcome, NULL), 1);
    assert_int_equal(outcome.res, bytes.len);
}

static void race_long_writes_with_a_mapping(void (*write_all)(int fd, off_t offset, vv_slice bytes),
                                            int reader_flags) {
    const int fd = open_file("f", O_WRONLY | O_CREAT);
    assert_sys(ftruncate(fd, LONG_BYTES));
    const int direct = open_file("f", O_RDONLY | O_DIRECT);
    const pid_t children[] = {start_child(keep_dirtying_a_page, 0),
                              start_child(keep_reading, reader_flags)};
    int undone = 0;
    for (size_t i = 0; i < LONG_ROUNDS; i++) {
        const vv_slice bytes = slice_of(noise(NOISE_BYTES).ptr + i % 2 * LONG_BYTES, LONG_BYTES);
        write_all(fd, 0, bytes);
        uint8_t rest[PAGE - 1];
        assert_int_equal(pread(direct, rest, sizeof rest, MAPPED_AT + 1), sizeof rest);
        undone += memcmp(rest, bytes.ptr + MAPPED_AT + 1, sizeof rest) != 0;
    }
    put_text("stop", "");
    for (size_t i = 0; i < VV_COUNT(children); i++) assert_int_equal(command_wait(children[i]), 0);
    assert_sys(close(direct));
    assert_sys(close(fd));
    assert_int_equal(undone, 0);
}

static void test_mapping_does_not_undo_an_asynchronous_write(struct volume *v) {
    (void)v;
    race_long_writes_with_a_mapping(write_asynchronously, 0);
}

static void test_mapping_does_not_undo_a_write_that_is_read_in_places(struct volume *v) {
    (void)v;
    race_long_writes_with_a_mapping(write_at, 0);
}

static void test_mapping_does_not_undo_a_write_that_is_read_directly(struct volume *v) {
    (void)v;
    race_long_writes_with_a_mapping(write_at, O_DIRECT);
}

enum {
    CUTS = 5000, /* More stretches than the daemon keeps. */
    HELD_BYTES = 2 * CUTS * PAGE + 2 * MIB,
};

/* A write of zeros that stops at its first page and at its last, until each is let through. */
struct held_write {
    int fd;
    int faults;
    uint8_t *source;
    ssize_t written;
};

static void *write_held(void *context) {
    struct held_write *const w = context;
    w->written = pwrite(w->fd, w->source, HELD_BYTES, 0);
    return NULL;
}

static void hold_at(const struct held_write *w, size_t offset) {
    struct uffdio_register page = {.range = {(uintptr_t)w->source + offset, PAGE},
                                   .mode = UFFDIO_REGISTER_MODE_MISSING};
    assert_sys(ioctl(w->faults, UFFDIO_REGISTER, &page));
}

static void await_stop(const struct held_write *w) {
    struct uffd_msg fault;
    assert_int_equal(read(w->faults, &fault, sizeof fault), sizeof fault);
}

static void let_through(const struct held_write *w, size_t offset) {
    struct uffdio_zeropage page = {.range = {(uintptr_t)w->source + offset, PAGE}};
    assert_sys(ioctl(w->faults, UFFDIO_ZEROPAGE, &page));
}

static void test_mapping_does_not_undo_a_write_that_reads_cut_to_pieces(struct volume *v) {
    struct held_write w = {.faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC)};
    if (w.faults < 0) test_cannot_run("it takes userfaultfd");
    assert_sys(ioctl(w.faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
    w.source = mmap(NULL, HELD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(w.source != MAP_FAILED);
    hold_at(&w, 0);
    hold_at(&w, HELD_BYTES - PAGE);
    w.fd = open_file("f", O_WRONLY | O_CREAT);
    write_at(w.fd, 0, noise(PAGE));
    assert_sys(ftruncate(w.fd, HELD_BYTES));
    const int both_ways = open_file("f", O_RDWR);
    assert_int_equal(posix_fadvise(both_ways, 0, 0, POSIX_FADV_RANDOM), 0);
    uint8_t *const mapped = map_shared(both_ways, PAGE);
    assert_sys(madvise(mapped, PAGE, MADV_RANDOM));

    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_held, &w), 0);
    await_stop(&w);
    mapped[0] = 0;
    let_through(&w, 0);
    await_stop(&w);
    for (off_t i = 0; i < CUTS; i++) assert_zeros_at(both_ways, (2 * i + 1) * PAGE, 1);
    let_through(&w, HELD_BYTES - PAGE);
    pthread_join(writer, NULL);

    assert_int_equal(w.written, HELD_BYTES);
    assert_sys(munmap(mapped, PAGE));
    assert_sys(munmap(w.source, HELD_BYTES));
    const int fds[] = {w.fd, w.faults, both_ways};
    for (size_t i = 0; i < VV_COUNT(fds); i++) assert_sys(close(fds[i]));
    AROUND_REMOUNT(v) {
        const int fd = open_file("f", O_RDONLY);
        assert_zeros_at(fd, 0, PAGE);
        assert_sys(close(fd));
    }
}

/* Its faults are reads with the flags of a direct one. */
static void test_mapping_of_a_direct_descriptor_overwrites_a_write(struct volume *v) {
    const int writer = open_file("f", O_WRONLY | O_CREAT);
    write_at(writer, 0, slice_of_string("old"));
    const int fd = open_file("f", O_RDWR | O_DIRECT);
    uint8_t *const bytes = map_shared(fd, PAGE);
    bytes[1] = 'd';
    assert_sys(munmap(bytes, PAGE));
    assert_sys(close(fd));
    assert_sys(close(writer));
    AROUND_REMOUNT(v) assert_text("f", "odd");
}

static bool append_records(int writer) {
    const int fd = open("f", O_WRONLY | O_APPEND | O_CREAT, 0666);
    uint8_t record[RECORD_BYTES];
    memset(record, writer, sizeof record);
    for (int i = 0; i < RECORDS; i++) {
        record[0] = (uint8_t)i;
        if (write(fd, record, sizeof record) != sizeof record) return false;
    }
    return close(fd) == 0;
}

static void test_appends_of_several_processes_stay_whole(struct volume *v) {
    run_writers(append_records);
    AROUND_REMOUNT(v) {
        struct buf all = file_read("f");
        assert_int_equal(all.len, WRITERS * RECORDS * RECORD_BYTES);
        int seen[WRITERS] = {0};
        for (const uint8_t *record = all.ptr; record < all.ptr + all.len; record += RECORD_BYTES) {
            assert_true(record[1] < WRITERS);
            assert_int_equal(record[0], seen[record[1]]++);
            assert_memory_equal(record + 1, record + 2, RECORD_BYTES - 2);
        }
        buf_free(&all);
    }
}

static void kill_and_mount(struct volume *v, int open_fd) {
    mount_rig_kill(v->rig);
    (void)close(open_fd);
    mounted_enter(v->rig, NULL);
    assert_sys(chdir(volume_root(v).text));
}

static void test_synchronous_write_survives_a_kill(struct volume *v) {
    static const int flags[] = {O_SYNC, O_DSYNC, O_SYNC | O_DIRECT};
    for (size_t i = 0; i < VV_COUNT(flags); i++) {
        const int fd = open_file("f", O_WRONLY | O_CREAT | O_TRUNC | flags[i]);
        write_at(fd, 0, noise(PAGE));
        kill_and_mount(v, fd);
        assert_file_holds("f", noise(PAGE));
    }
}

static void test_synced_mapping_survives_a_kill(struct volume *v) {
    const int fd = open_file("f", O_RDWR | O_CREAT);
    assert_sys(ftruncate(fd, CHUNK));
    uint8_t *const bytes = map_shared(fd, CHUNK);
    memcpy(bytes, noise(CHUNK).ptr, CHUNK);
    assert_sys(msync(bytes, CHUNK, MS_SYNC));
    kill_and_mount(v, fd);
    assert_sys(munmap(bytes, CHUNK));
    assert_file_holds("f", noise(CHUNK));
}

static void test_direct_and_cached_descriptors_agree(struct volume *v) {
    const int cached = open_file("f", O_RDWR | O_CREAT), direct = open_file("f", O_RDWR | O_DIRECT);
    const vv_slice first = slice_from(noise(4 * MIB), 2 * MIB);
    write_at(cached, 0, first);
    assert_bytes_at(direct, 0, first);
    assert_bytes_at(cached, 0, first);
    write_at(direct, 0, noise(3 * MIB));
    assert_bytes_at(cached, 0, noise(3 * MIB));
    assert_sys(close(cached));
    assert_sys(close(direct));
    AROUND_REMOUNT(v) assert_file_holds("f", noise(3 * MIB));
}

/* Programs that only write must not leave stale pages to those that read. */
static void test_write_only_descriptor_updates_readers_and_mappings(struct volume *v) {
    file_write("f", slice_from(noise(2 * CHUNK), CHUNK));
    const int reader = open_file("f", O_RDWR), writer = open_file("f", O_WRONLY);
    uint8_t *const bytes = map_shared(reader, CHUNK);
    memcpy(bytes, noise(10).ptr, 10);
    write_at(writer, 10, slice_from(noise(CHUNK + 10), 10));
    assert_slice_equal(slice_of(bytes, CHUNK), noise(CHUNK));
    assert_bytes_at(reader, 0, noise(CHUNK + 10));
    assert_sys(munmap(bytes, CHUNK));
    assert_sys(close(reader));
    assert_sys(close(writer));
    AROUND_REMOUNT(v) assert_file_holds("f", noise(CHUNK + 10));
}

static int lock_range(int fd, int command, short type, off_t start, off_t len) {
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = len});
}

static void test_locks_exclude_through_any_name(struct volume *v) {
    make_file("f", 0666);
    assert_sys(link("f", "g"));
    AROUND_REMOUNT(v) {
        const int first = open_file("f", O_RDWR), second = open_file("g", O_RDWR);
        assert_sys(flock(first, LOCK_SH));
        assert_sys(flock(second, LOCK_SH | LOCK_NB));
        assert_errno(flock(second, LOCK_EX | LOCK_NB), EWOULDBLOCK);
        assert_sys(lock_range(first, F_SETLK, F_WRLCK, 0, 10));
        assert_errno(lock_range(second, F_OFD_SETLK, F_RDLCK, 9, 1), EAGAIN);
        assert_sys(lock_range(second, F_OFD_SETLK, F_WRLCK, 10, 1));
        assert_sys(close(first));
        assert_sys(flock(second, LOCK_EX | LOCK_NB));
        assert_sys(lock_range(second, F_OFD_SETLK, F_WRLCK, 0, 0));
        assert_sys(close(second));
    }
}

static bool count_under_lock(int writer) {
    (void)writer;
    for (int i = 0; i < RECORDS; i++) {
        const int fd = open("f", O_RDWR);
        int count = 0;
        if (lock_range(fd, F_SETLKW, F_WRLCK, 0, 0) < 0 || pread(fd, &count, sizeof count, 0) < 0)
            return false;
        count++;
        if (pwrite(fd, &count, sizeof count, 0) < 0 || close(fd) < 0) return false;
    }
    return true;
}

static void test_processes_take_turns_under_a_lock(struct volume *v) {
    make_file("f", 0666);
    run_writers(count_under_lock);
    const int total = WRITERS * RECORDS;
    AROUND_REMOUNT(v) assert_file_holds("f", slice_of(&total, sizeof total));
}

static void test_programs_and_scripts_run(struct volume *v) {
    assert_command_ok(ARGV("cp", "/bin/sh", "sh"));
    put_text("script", "#!./sh\n"
                       "echo 2>&1 >>sh\n"
                       "exit 7\n");
    assert_sys(chmod("script", 0755));
    AROUND_REMOUNT(v) {
        struct command_result result = {0};
        assert_int_equal(command_run(&result, ARGV("env", "LC_ALL=C", "./script")), 7);
        assert_contains(result.out, strerror(ETXTBSY));
        command_result_free(&result);
    }
}

static void test_setuid_program_runs_as_its_owner(struct volume *v) {
    assert_command_ok(ARGV("cp", "/usr/bin/id", "id"));
    assert_sys(chown("id", OWNER, OWNER));
    assert_sys(chmod("id", 04755));
    AROUND_REMOUNT(v) {
        struct command_result result = {0};
        assert_int_equal(command_run(&result, ARGV("./id", "-u")), 0);
        assert_int_equal(strtol(result.out, NULL, 10), OWNER);
        command_result_free(&result);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_mapping_and_descriptor_see_each_other),
        ON_BOTH(test_processes_share_a_mapping),
        ON_BOTH(test_mapping_and_earlier_write_only_descriptor_share_a_page),
        ON_VARVE(test_mapping_does_not_undo_an_asynchronous_write),
        ON_VARVE(test_mapping_does_not_undo_a_write_that_is_read_in_places),
        ON_VARVE(test_mapping_does_not_undo_a_write_that_is_read_directly),
        ON_VARVE(test_mapping_does_not_undo_a_write_that_reads_cut_to_pieces),
        ON_BOTH(test_mapping_of_a_direct_descriptor_overwrites_a_write),
        ON_BOTH(test_appends_of_several_processes_stay_whole),
        ON_VARVE(test_synchronous_write_survives_a_kill),
        ON_VARVE(test_synced_mapping_survives_a_kill),
        ON_BOTH(test_direct_and_cached_descriptors_agree),
        ON_BOTH(test_write_only_descriptor_updates_readers_and_mappings),
        ON_BOTH(test_locks_exclude_through_any_name),
        ON_BOTH(test_processes_take_turns_under_a_lock),
        ON_BOTH(test_programs_and_scripts_run),
        ON_BOTH(test_setuid_program_runs_as_its_owner),
    };
    return RUN_TESTS(tests);
}
