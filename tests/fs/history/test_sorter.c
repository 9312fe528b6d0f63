/* The external sort, and where it spills. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cancel.h"
#include "fs/history/sorter.h"
#include "tests/fs/history/history_rig.h"

#define SECRET "a-secret-name"

enum {
    RECORDS = 5000,
    STRIDE = 371, /* Coprime with RECORDS, so that its multiples are a permutation. */
    SMALL_BUDGET = 4 << 10,
};

static const struct spill_limits any_disk = {0, 0};
static const struct spill_limits full_disks = {UINT64_MAX, VV_MIB};

/* A store whose one temporary file the test can read too. */
static int store_file = -1;

static int share_store_file(struct env *env) {
    (void)env;
    return dup(store_file);
}

static const struct env_ops writable_ops = {.create_nameless = share_store_file};
static const struct env_ops read_only_ops = {0};
static struct env writable = {.ops = &writable_ops};
static struct env read_only = {.ops = &read_only_ops};

static int make_store_file(void **state) {
    (void)state;
    store_file = memfd_create("spill", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return VV_MIN(store_file, 0);
}

static int close_store_file(void **state) {
    (void)state;
    return close(store_file);
}

static size_t store_file_size(void) {
    return (size_t)lseek(store_file, 0, SEEK_END);
}

static struct sorter *open_sorter(struct env *env, size_t budget, struct spill_limits limits) {
    struct sorter *sorter = NULL;
    assert_ok(sorter_open_limited(env, budget, limits, &sorter, &test_error));
    return sorter;
}

static int add_each_once(struct sorter *sorter) {
    int rc = 0;
    for (uint32_t i = 0; rc == 0 && i < RECORDS; i++) {
        struct buf *const record = sorter_new_record(sorter);
        buf_put_u32(record, i * STRIDE % RECORDS);
        sorter_put_string(record, SECRET);
        rc = sorter_add(sorter, &test_error);
    }
    return rc;
}

static void expect_each_once_and_close(struct sorter *sorter) {
    vv_slice record;
    for (uint32_t i = 0; i < RECORDS; i++) {
        assert_int_equal(sorter_next(sorter, &record, &test_error), 1);
        struct cursor c = cursor_over(record);
        assert_int_equal(cursor_u32(&c), i);
        assert_string_equal(sorter_take_string(&c), SECRET);
        assert_true(cursor_done(&c));
    }
    assert_int_equal(sorter_next(sorter, &record, &test_error), 0);
    sorter_close(sorter);
}

static void test_sorter_gives_each_record_once_in_any_budget(void **state) {
    (void)state;
    for (size_t budget = 1; budget < 16 * VV_MIB; budget *= 31) {
        struct sorter *const sorter = open_sorter(&writable, budget, any_disk);
        assert_ok(add_each_once(sorter));
        assert_ok(add_each_once(sorter));
        expect_each_once_and_close(sorter);
    }
}

static void test_sorter_spills_nothing_readable(void **state) {
    (void)state;
    struct sorter *const sorter = open_sorter(&writable, 1, any_disk);
    assert_ok(add_each_once(sorter));
    const size_t size = store_file_size();
    assert_true(size > RECORDS * strlen(SECRET));
    void *const bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, store_file, 0);
    assert_true(bytes != MAP_FAILED);
    assert_null(memmem(bytes, size, SECRET, strlen(SECRET)));
    munmap(bytes, size);
    sorter_close(sorter);
}

static void test_sorter_leaves_a_full_disk_alone(void **state) {
    (void)state;
    struct sorter *const sorter = open_sorter(&writable, SMALL_BUDGET, full_disks);
    assert_ok(add_each_once(sorter));
    expect_each_once_and_close(sorter);
    assert_int_equal(store_file_size(), 0);
}

static void test_sorter_goes_on_elsewhere_when_a_write_fails(void **state) {
    (void)state;
    struct sorter *const sorter =
        open_sorter(&writable, SMALL_BUDGET, (struct spill_limits){0, VV_MIB});
    assert_ok(add_each_once(sorter));
    assert_ok(fcntl(store_file, F_ADD_SEALS, F_SEAL_GROW));
    assert_ok(add_each_once(sorter));
    expect_each_once_and_close(sorter);
}

static void test_sorter_of_a_read_only_store_uses_the_temporary_directory(void **state) {
    (void)state;
    struct sorter *const sorter = open_sorter(&read_only, SMALL_BUDGET, any_disk);
    assert_ok(add_each_once(sorter));
    expect_each_once_and_close(sorter);
}

static void test_sorter_without_any_room_says_so(void **state) {
    (void)state;
    struct sorter *const sorter =
        open_sorter(&writable, SMALL_BUDGET, (struct spill_limits){UINT64_MAX, SMALL_BUDGET});
    assert_int_equal(add_each_once(sorter), -ENOSPC);
    assert_non_null(strstr(test_error.msg, spill_temporary_dir()));
    sorter_close(sorter);
}

static void test_sorter_notices_a_damaged_file(void **state) {
    (void)state;
    struct sorter *const sorter = open_sorter(&writable, SMALL_BUDGET * 16, any_disk);
    assert_ok(add_each_once(sorter));
    assert_int_equal(pwrite(store_file, SECRET, sizeof SECRET, 20), sizeof SECRET);
    vv_slice record;
    assert_int_equal(sorter_next(sorter, &record, &test_error), -EIO);
    sorter_close(sorter);
}

static const char *has_gone(void *context) {
    (void)context;
    return "gone";
}

static void test_sorter_stops_when_cancelled_unless_that_is_disabled(void **state) {
    (void)state;
    struct sorter *const sorter = open_sorter(&writable, SMALL_BUDGET, any_disk);
    cancel_begin(has_gone, NULL);
    cancel_set_enabled(false);
    const int while_disabled = add_each_once(sorter);
    cancel_set_enabled(true);
    const int while_enabled = add_each_once(sorter);
    cancel_end();
    assert_ok(while_disabled);
    assert_int_equal(while_enabled, -ECANCELED);
    sorter_close(sorter);
}

#define SORTER_TEST(name) cmocka_unit_test_setup_teardown(name, make_store_file, close_store_file)

int main(void) {
    const struct CMUnitTest tests[] = {
        SORTER_TEST(test_sorter_gives_each_record_once_in_any_budget),
        SORTER_TEST(test_sorter_spills_nothing_readable),
        SORTER_TEST(test_sorter_leaves_a_full_disk_alone),
        SORTER_TEST(test_sorter_goes_on_elsewhere_when_a_write_fails),
        SORTER_TEST(test_sorter_of_a_read_only_store_uses_the_temporary_directory),
        SORTER_TEST(test_sorter_without_any_room_says_so),
        SORTER_TEST(test_sorter_notices_a_damaged_file),
        SORTER_TEST(test_sorter_stops_when_cancelled_unless_that_is_disabled),
    };
    return RUN_TESTS(tests);
}
