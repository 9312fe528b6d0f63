/* kill -9 of the daemon, again and again, while files are saved as editors do and a journal grows.
 * The disk is small, and so are memstores and regions: the store is always flushing, compacting or
 * splitting. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/endian.h"
#include "base/thread.h"
#include "tests/support/rng.h"
#include "tests/support/small_disk.h"
#include "tests/table/store_rig.h"

#define OPTIONS "region_size=64K"

enum {
    SAVERS = 3,
    DOCUMENTS = 16,
    MAX_DOCUMENT_BYTES = 100000,
    RANDOM_BYTES = 24, /* The rest compresses, so that the disk does not fill. */
    DISK_MIB = 32,
    KILLS_PER_STORE = 20,
    POLL_US = 200,
};

/* Save number n replaces document n % DOCUMENTS, and then appends n to the journal. */
struct saver {
    uint32_t id;
    int root; /* Unlike a path, it cannot come to mean the directory under a dead mount. */
    pthread_t thread;
    atomic_uint renamed;
    atomic_uint journalled;
    atomic_int failure;
};

static struct path document_name(const struct saver *s, uint32_t save) {
    return path_format("%u-%u", s->id, save % DOCUMENTS);
}

static struct path journal_name(const struct saver *s) {
    return path_format("%u.journal", s->id);
}

static vv_slice content_of(const struct saver *s, uint32_t save, uint8_t *space) {
    static const uint32_t limits[] = {4096, 4096, 4096, 4096, 4096, MAX_DOCUMENT_BYTES};
    struct rng rng = rng_fork(&(struct rng){(uint64_t)s->id << 32 | save});
    const size_t len = rng_between(&rng, RANDOM_BYTES, RNG_PICK(&rng, limits));
    memset(space, (int)save, len);
    rng_fill(&rng, space, RANDOM_BYTES);
    return slice_of(space, len);
}

static bool write_to(int root, const char *name, int flags, vv_slice bytes, bool syncs) {
    const int fd = openat(root, name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0644);
    if (fd < 0) return false;
    const bool is_written =
        write(fd, bytes.ptr, bytes.len) == (ssize_t)bytes.len && (!syncs || fsync(fd) == 0);
    return close(fd) == 0 && is_written;
}

static bool save_next(struct saver *s, uint8_t *space) {
    const uint32_t save = s->journalled;
    const struct path draft = path_format("%u.draft", s->id);
    if (!write_to(s->root, draft.text, O_TRUNC, content_of(s, save, space), save % 3 == 0) ||
        renameat(s->root, draft.text, s->root, document_name(s, save).text) < 0)
        return false;
    s->renamed = save + 1;
    store_u32(space, save);
    if (!write_to(s->root, journal_name(s).text, O_APPEND, slice_of(space, sizeof save), false))
        return false;
    s->journalled++;
    return true;
}

static void *save_until_it_fails(void *argument) {
    struct saver *const s = argument;
    uint8_t *const space = test_alloc(MAX_DOCUMENT_BYTES);
    while (save_next(s, space)) continue;
    s->failure = errno ? errno : EIO;
    free(space);
    return NULL;
}

static void save_and_kill(struct mount_rig *rig, struct saver savers[SAVERS], struct rng *rng) {
    const int root = assert_sys(open(rig->mount.text, O_PATH | O_CLOEXEC));
    const uint32_t enough = savers[0].journalled + DOCUMENTS + rng_below(rng, 200);
    for (struct saver *s = savers; s < savers + SAVERS; s++) {
        s->root = root;
        s->failure = 0;
        assert_ok(thread_start(&s->thread, "saver", save_until_it_fails, s, &test_error));
    }
    while (savers[0].journalled < enough && !savers[0].failure) usleep(POLL_US);
    int early_failure = 0;
    for (size_t i = 0; i < SAVERS; i++) early_failure = VV_MAX(early_failure, savers[i].failure);
    mount_rig_kill(rig);
    for (size_t i = 0; i < SAVERS; i++) pthread_join(savers[i].thread, NULL);
    assert_sys(close(root));
    if (early_failure) test_fail("a save failed before the kill: %s", strerror(early_failure));
}

/* The entry that was being added may be there too, and is then counted. */
static void assert_journal_survived(const struct mount_rig *rig, struct saver *s) {
    const struct path path = path_join(rig->mount.text, journal_name(s).text);
    if (s->journalled == 0 && access(path.text, F_OK) < 0) return;
    struct buf journal = file_read(path.text);
    assert_int_equal(journal.len % sizeof(uint32_t), 0);
    const uint32_t entries = (uint32_t)(journal.len / sizeof(uint32_t));
    assert_in_range(entries, s->journalled, s->renamed);
    for (uint32_t i = 0; i < entries; i++)
        assert_int_equal(load_u32(journal.ptr + i * sizeof(uint32_t)), i);
    s->journalled = entries;
    buf_free(&journal);
}

static void assert_documents_survived(const struct mount_rig *rig, struct saver *s) {
    static uint8_t space[MAX_DOCUMENT_BYTES];
    for (uint32_t save = s->renamed - VV_MIN(s->renamed, DOCUMENTS); save < s->renamed; save++) {
        struct buf got = file_read(path_join(rig->mount.text, document_name(s, save).text).text);
        /* The rename that was under way may have happened. */
        if (save + DOCUMENTS == s->renamed &&
            slice_equal(buf_slice(&got), content_of(s, s->renamed, space)))
            s->renamed++;
        else
            assert_slice_equal(buf_slice(&got), content_of(s, save, space));
        buf_free(&got);
    }
}

static struct varve_status check_store(const struct mount_rig *rig) {
    struct varve *db = NULL;
    struct varve_status status;
    assert_ok(
        varve_open(rig->store.text, &(struct varve_options){.read_only = true}, &db, &test_error));
    assert_store_is_clean(db);
    assert_ok(varve_status(db, &status, &test_error));
    assert_ok(varve_close(db, &test_error));
    return status;
}

static void kill_repeatedly(struct mount_rig *rig, uint64_t kills, struct rng *rng) {
    struct saver savers[SAVERS] = {0};
    for (size_t i = 0; i < SAVERS; i++) savers[i].id = (uint32_t)rng_next(rng);
    struct varve_status status = {0};
    mount_rig_mount(rig, OPTIONS);
    /* Some more if need be, so that even a short run meets flushes and splits. */
    uint64_t done = 0;
    for (; done < kills || status.regions == status.tables; done++) {
        assert_true(done < KILLS_PER_STORE);
        save_and_kill(rig, savers, rng);
        status = check_store(rig);
        mount_rig_mount(rig, OPTIONS);
        for (size_t i = 0; i < SAVERS; i++) {
            assert_journal_survived(rig, &savers[i]);
            assert_documents_survived(rig, &savers[i]);
        }
    }
    mount_rig_unmount(rig);
    print_message("survived %ju kills, and ended with %u regions\n", (uintmax_t)done,
                  status.regions);
}

static void test_no_close_or_rename_is_lost_to_a_kill(void **state) {
    struct mount_rig *const rig = *state;
    struct rng rng = rng_for_test(1);
    (void)small_disk_mount(rig, DISK_TMPFS, DISK_MIB);
    for (uint64_t left = test_setting("VARVE_ROUNDS", 5); left > 0;) {
        const uint64_t kills = VV_MIN(left, KILLS_PER_STORE);
        kill_repeatedly(rig, kills, &rng);
        tree_remove(rig->store.text);
        left -= kills;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_no_close_or_rename_is_lost_to_a_kill),
    };
    return RUN_TESTS(tests);
}
