/* The counters of quotas, beside a count of the whole tree after every step. */
#include <pthread.h>

#include "fs/core/fs_state.h"
#include "fs/core/quota_state.h"
#include "fs/core/undo_ops.h"
#include "fs/undo/quota_meter.h"
#include "fs/undo/restore.h"
#include "tests/fs/core/fs_rig.h"
#include "tests/support/rng.h"

#define GIB (1024 * VV_MIB)

enum {
    STEPS = 2500,
    MAX_WRITE = 2 * FS_CHUNK_BYTES,
    WRITERS = 3,
};

static const char *const spellings[] = {"a", "b", "c"};

struct name_found {
    uint64_t dir;
    char name;
    struct fs_attr attr;
};

struct model {
    struct fs_rig *rig;
    struct rng rng;
    VEC(struct name_found) names;
    VEC(uint64_t) quota_dirs;
    uint64_t open_file; /* It may have buffered writes, and may have been deleted. */
    int64_t earlier;
};

static void list_tree(struct model *m) {
    m->names.len = 0;
    for (size_t next = 0; next <= m->names.len; next++) {
        if (next > 0 && !S_ISDIR(m->names.at[next - 1].attr.mode)) continue;
        const uint64_t dir = next ? m->names.at[next - 1].attr.id : FS_ROOT_ID;
        for (size_t i = 0; i < VV_COUNT(spellings); i++) {
            struct name_found found = {dir, *spellings[i], {0}};
            if (fs_lookup(m->rig->fs, fs_live(dir), spellings[i], &found.attr) == 0)
                assert_true(VEC_PUSH(&m->names, found));
        }
    }
}

static const struct name_found *first_name_of(const struct model *m, uint64_t id) {
    const struct name_found *first = NULL;
    for (const struct name_found *n = m->names.at; n < m->names.at + m->names.len; n++)
        if (n->attr.id == id &&
            (!first || n->dir < first->dir || (n->dir == first->dir && n->name < first->name)))
            first = n;
    return first;
}

static uint64_t bytes_below(const struct model *m, uint64_t top) {
    uint64_t bytes = 0;
    for (const struct name_found *n = m->names.at; n < m->names.at + m->names.len; n++) {
        uint64_t dir = n->dir;
        while (dir != top && dir != FS_ROOT_ID) dir = first_name_of(m, dir)->dir;
        if (dir == top && first_name_of(m, n->attr.id) == n)
            bytes += VV_MAX(n->attr.pages, 1) * FS_PAGE_BYTES;
    }
    return bytes;
}

static void set_quota(struct fs *fs, uint64_t dir, uint64_t bytes) {
    assert_ok(quotas_set(fs, &(struct quota_limits){dir, bytes, bytes}, &test_error));
}

static uint64_t bytes_counted(struct fs *fs, uint64_t dir) {
    assert_int_equal(quotas_admit(fs, dir, GROWS_CONTENT), 0);
    const struct quota *const quota = quota_find_locked(fs->quotas, dir);
    return (uint64_t)(quota->committed_bytes + quota->buffered_bytes);
}

static struct fs_name pick_name(struct model *m) {
    uint64_t dir = FS_ROOT_ID;
    if (m->names.len > 0 && !rng_one_in(&m->rng, 8)) {
        const struct name_found *const n = &m->names.at[rng_below(&m->rng, m->names.len)];
        dir = S_ISDIR(n->attr.mode) && m->names.len < 40 ? n->attr.id : n->dir;
    }
    return (struct fs_name){dir, RNG_PICK(&m->rng, spellings)};
}

static uint64_t pick_inode(struct model *m) {
    return m->names.len ? m->names.at[rng_below(&m->rng, m->names.len)].attr.id : FS_ROOT_ID;
}

static void close_file(struct model *m) {
    if (m->open_file) fs_rig_close_file(m->rig, m->open_file);
    m->open_file = 0;
}

/* Most of these calls may fail, for a name that is taken or an inode of the wrong type. */
static void change_content(struct model *m) {
    static uint8_t bytes[MAX_WRITE];
    struct fs *const fs = m->rig->fs;
    const uint64_t other = pick_inode(m);
    const uint64_t offset = rng_below(&m->rng, MAX_WRITE);
    const size_t len = 1 + rng_below(&m->rng, rng_one_in(&m->rng, 2) ? MAX_WRITE : FS_PAGE_BYTES);
    struct fs_attr attr = {.size = offset};
    switch (m->open_file ? rng_below(&m->rng, 8) : 0) {
    case 0:
        close_file(m);
        if (fs_open_file(fs, other) == 0) m->open_file = other;
        break;
    case 1:
        (void)fs_setattr(fs, m->open_file, FS_SET_SIZE, &attr, &attr);
        break;
    case 2:
        (void)fs_allocate(fs, m->open_file, offset, len, FS_ALLOCATE_PUNCH);
        break;
    case 3:
        (void)fs_copy(fs, (struct fs_copy){fs_live(other), 0, m->open_file, 0, MAX_WRITE});
        break;
    default:
        rng_fill(&m->rng, bytes, len);
        assert_int_equal(fs_write(fs, m->open_file, offset, slice_of(bytes, len)), 0);
    }
}

/* It is dropped if the name is taken. */
static void pass_through_tmpfile(struct model *m, uint64_t dir, struct fs_name name) {
    static uint8_t bytes[2 * FS_PAGE_BYTES];
    struct fs *const fs = m->rig->fs;
    struct fs_attr attr;
    if (fs_create_tmpfile(fs, dir, &(struct fs_new){.mode = S_IFREG, .open = true}, &attr) < 0)
        return;
    const uint64_t id = attr.id;
    rng_fill(&m->rng, bytes, sizeof bytes);
    assert_int_equal(fs_write(fs, id, 0, slice_of(bytes, sizeof bytes)), 0);
    if (rng_one_in(&m->rng, 2)) assert_int_equal(fs_flush(fs, id), 0);
    (void)fs_link(fs, id, name, &attr);
    fs_rig_close_file(m->rig, id);
    fs_forget(fs, id);
}

static void change_names(struct model *m) {
    struct fs *const fs = m->rig->fs;
    const struct fs_name name = pick_name(m);
    const struct fs_name from = pick_name(m);
    struct fs_attr attr;
    switch (rng_below(&m->rng, 8)) {
    case 0:
        (void)fs_create(fs, name, &(struct fs_new){.mode = S_IFDIR | 0755}, &attr);
        break;
    case 1:
        pass_through_tmpfile(m, from.dir, name);
        break;
    case 2:
        (void)fs_create(fs, name, &(struct fs_new){.mode = S_IFREG | 0644}, &attr);
        break;
    case 3:
        (void)fs_link(fs, pick_inode(m), name, &attr);
        break;
    case 4:
        if (fs_unlink(fs, name) < 0) (void)fs_rmdir(fs, name);
        break;
    case 5:
        (void)undo_ops_move(fs, from, name, 0, false);
        break;
    default:
        if (rng_one_in(&m->rng, 4))
            (void)fs_rename_with_whiteout(fs, from, name, FS_RENAME_REPLACE, 0, 0);
        else
            (void)fs_rename(fs, from, name, rng_below(&m->rng, FS_RENAME_EXCHANGE + 1));
    }
}

/* These may forget what buffered writes were charged, until they are committed. */
static void change_much(struct model *m) {
    const uint64_t dir = pick_name(m).dir;
    const struct restore_request request = {.path = "", .time = m->earlier, .is_forced = true};
    struct restore_result result;
    switch (rng_below(&m->rng, 4)) {
    case 0:
        close_file(m);
        fs_rig_reopen(m->rig);
        break;
    case 1:
        assert_ok(restore_run(m->rig->fs, &request, &result, &test_error));
        break;
    case 2:
        m->earlier = fs_rig_moment(m->rig);
        break;
    default:
        set_quota(m->rig->fs, dir, GIB);
        assert_true(VEC_PUSH(&m->quota_dirs, dir));
    }
}

static void test_live_bytes_equal_a_count_of_the_tree(void **state) {
    struct model m = {.rig = *state, .rng = rng_for_test(1)};
    m.earlier = fs_rig_moment(m.rig);
    size_t checks = 0;
    for (int step = 0; step < STEPS; step++) {
        const uint32_t generation = m.rig->fs->quotas->generation;
        if (rng_one_in(&m.rng, 30))
            change_much(&m);
        else if (rng_one_in(&m.rng, 3))
            change_content(&m);
        else
            change_names(&m);
        if (m.rig->fs->quotas->generation != generation) (void)fs_rig_moment(m.rig);
        list_tree(&m);
        for (size_t i = 0; i < m.quota_dirs.len; i++) {
            const uint64_t dir = m.quota_dirs.at[i];
            if (dir != FS_ROOT_ID && !first_name_of(&m, dir)) continue;
            assert_int_equal(bytes_counted(m.rig->fs, dir), bytes_below(&m, dir));
            checks++;
        }
    }
    assert_true(checks > STEPS);
    close_file(&m);
    VEC_FREE(&m.names);
    VEC_FREE(&m.quota_dirs);
}

/* Otherwise history could pass its limit before it was measured again. */
static void test_history_never_grows_by_more_than_was_reckoned(void **state) {
    struct model m = {.rig = *state, .rng = rng_for_test(2)};
    struct fs *const fs = m.rig->fs;
    set_quota(fs, FS_ROOT_ID, GIB);
    const struct quota *const quota = quota_find_locked(fs->quotas, FS_ROOT_ID);
    uint64_t measured = 0;
    for (int step = 0; step < STEPS / 5; step++) {
        const uint64_t reckoned = quota->growth[GROWS_CONTENT].at_most;
        /* Closing a deleted file ends cells that were reckoned when it lost its name. */
        const uint64_t before = measured + FS_PAGE_BYTES;
        for (int i = 0; i < 3; i++) (rng_one_in(&m.rng, 3) ? change_names : change_content)(&m);
        (void)fs_rig_moment(m.rig);
        list_tree(&m);
        assert_ok(quota_measure_history(fs_rows(fs), FS_ROOT_ID, &measured, &test_error));
        assert_in_range(measured, 0, before + quota->growth[GROWS_CONTENT].at_most - reckoned);
    }
    assert_true(measured > 10 * VV_MIB);
    close_file(&m);
    VEC_FREE(&m.names);
}

struct writer {
    struct fs *fs;
    uint64_t file;
    int status;
};

static void *write_until_refused(void *argument) {
    static const uint8_t page[FS_PAGE_BYTES];
    struct writer *const w = argument;
    for (uint64_t offset = 0; w->status == 0; offset += sizeof page) {
        w->status = fs_write(w->fs, w->file, offset, slice_of(page, sizeof page));
        if (w->status == 0) w->status = fs_flush(w->fs, w->file);
    }
    return NULL;
}

static void test_quota_set_among_writers_counts_each_page_once(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t limit = 16 * VV_MIB;
    struct writer writers[WRITERS];
    pthread_t threads[WRITERS];
    set_quota(t->fs, FS_ROOT_ID, limit);
    for (size_t i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){t->fs, fs_rig_create(t, IN_ROOT(spellings[i]), ""), 0};
        assert_int_equal(pthread_create(&threads[i], NULL, write_until_refused, &writers[i]), 0);
    }
    for (int i = 0; i < 20; i++) set_quota(t->fs, FS_ROOT_ID, limit);
    for (size_t i = 0; i < WRITERS; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
    uint64_t bytes = 0;
    for (size_t i = 0; i < WRITERS; i++) {
        assert_int_equal(writers[i].status, -EDQUOT);
        bytes += quota_charge(fs_rig_attr(t, fs_live(writers[i].file)).pages);
    }
    assert_int_equal(bytes_counted(t->fs, FS_ROOT_ID), bytes);
    assert_in_range(bytes, limit - WRITERS * FS_PAGE_BYTES, limit + 2 * WRITERS * FS_PAGE_BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_live_bytes_equal_a_count_of_the_tree),
        FS_TEST(test_history_never_grows_by_more_than_was_reckoned),
        FS_TEST(test_quota_set_among_writers_counts_each_page_once),
    };
    return RUN_TESTS(tests);
}
