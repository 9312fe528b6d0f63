/* The offsets of a directory's entries, above all of two that share a bucket. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/endian.h"
#include "fs/core/rows.h"
#include "fuse/kernel/dir_offsets.h"
#include "tests/fs/core/mounted.h"

enum {
    CANDIDATES = 400000, /* 37 pairs of them share a bucket, on average. */
};

struct candidate {
    uint64_t cookie;
    int number;
};

struct pair {
    struct path first;
    struct path second;
};

static int compare_candidates(const void *left, const void *right) {
    return VV_ORDER(((const struct candidate *)left)->cookie,
                    ((const struct candidate *)right)->cookie);
}

/* The hash has a seed of its own in each store. */
static struct rows read_seed(struct mount_rig *rig) {
    struct varve *db = NULL;
    struct rows rows;
    mount_rig_mount(rig, NULL);
    assert_ok(
        varve_open(rig->store.text, &(struct varve_options){.read_only = true}, &db, &test_error));
    assert_int_equal(rows_find(db, &rows, &test_error), 1);
    assert_ok(varve_close(db, &test_error));
    mount_rig_unmount(rig);
    return (struct rows){.seed = rows.seed};
}

static struct pair find_pair(struct mount_rig *rig) {
    static struct candidate all[CANDIDATES];
    const struct rows rows = read_seed(rig);
    for (int i = 0; i < CANDIDATES; i++) {
        char name[16];
        struct rows_key key;
        (void)snprintf(name, sizeof name, "%d", i);
        const vv_slice row = rows_entry_key(&rows, &key, (struct fs_name){FS_ROOT_ID, name});
        all[i] = (struct candidate){load_u64(row.ptr + sizeof(uint64_t)) + FS_COOKIE_FIRST_NAME, i};
    }
    qsort(all, CANDIDATES, sizeof *all, compare_candidates);
    for (size_t i = 1; i < CANDIDATES; i++)
        if (dir_bucket_of(all[i - 1].cookie) == dir_bucket_of(all[i].cookie))
            return (struct pair){path_format("%d", all[i - 1].number),
                                 path_format("%d", all[i].number)};
    test_fail("no two names share a bucket");
}

static long offset_after(const char *name) {
    DIR *const dir = opendir(".");
    assert_non_null(dir);
    const struct dirent *entry;
    do {
        entry = readdir(dir);
        assert_non_null(entry);
    } while (strcmp(entry->d_name, name) != 0);
    const long offset = telldir(dir);
    assert_sys(closedir(dir));
    return offset;
}

/* In a listing that is opened afresh, as by an NFS server. */
static void assert_resumes_with(long offset, const char *name) {
    DIR *const dir = opendir(".");
    assert_non_null(dir);
    seekdir(dir, offset);
    const struct dirent *const entry = readdir(dir);
    assert_string_equal(entry ? entry->d_name : "", name);
    assert_sys(closedir(dir));
}

static uint64_t cookie_of(uint64_t offset) {
    uint64_t cookie = 0;
    assert_int_equal(dir_offset_cookie(offset, true, &cookie), 0);
    return cookie;
}

static void test_aliases_are_exact_and_never_reused(void **state) {
    (void)state;
    uint64_t cookie;
    assert_int_equal(dir_offset_cookie(DIR_OFFSET_FIRST_ALIAS, true, &cookie), -ESTALE);
    /* These all want the same slot, so the later ones find none. */
    uint64_t offsets[100];
    for (uint64_t i = 0; i < VV_COUNT(offsets); i++) offsets[i] = dir_offset_alias((i + 1) << 32);
    for (uint64_t i = 0; i < VV_COUNT(offsets); i++) {
        assert_int_equal(cookie_of(offsets[i]), (i + 1) << 32);
        assert_int_equal(dir_offset_alias((i + 1) << 32), offsets[i]);
    }
    assert_in_range(offsets[1], DIR_OFFSET_FIRST_ALIAS, INT32_MAX);
    assert_true(offsets[VV_COUNT(offsets) - 1] > INT32_MAX);
}

static void test_short_offsets_fit_and_lie_between_their_buckets(void **state) {
    (void)state;
    static const uint64_t hashes[] = {0, DIR_BUCKET_COOKIES - 1, DIR_BUCKET_COOKIES,
                                      (UINT64_C(1) << 62) - 1};
    for (size_t i = 0; i < VV_COUNT(hashes); i++) {
        const uint64_t cookie = FS_COOKIE_FIRST_NAME + hashes[i];
        assert_in_range(dir_offset_short(cookie), FS_COOKIE_FIRST_NAME, DIR_OFFSET_FIRST_ALIAS - 1);
        const uint64_t end = cookie_of(dir_offset_short(cookie));
        assert_int_equal(dir_bucket_of(end), dir_bucket_of(cookie));
        assert_int_equal(dir_bucket_of(end + 1), dir_bucket_of(cookie) + 1);
        assert_in_range(dir_offset_long(cookie), DIR_OFFSET_FIRST_LONG, INT64_MAX);
        assert_int_equal(cookie_of(dir_offset_long(cookie)), cookie);
    }
}

static void test_listing_resumes_exactly_within_a_bucket(void **state) {
    const struct pair pair = find_pair(*state);
    mounted_enter(*state, NULL);
    put_text(pair.first.text, "");
    const long alone = offset_after(pair.first.text);
    assert_in_range(alone, 0, INT32_MAX);
    put_text(pair.second.text, "");
    const long between = offset_after(pair.first.text);
    assert_int_equal(offset_after(pair.second.text), alone);
    assert_resumes_with(between, pair.second.text);
    assert_resumes_with(alone, "");

    assert_sys(unlink(pair.first.text));
    mounted_remount(*state, NULL);
    assert_resumes_with(between, pair.second.text);
    assert_resumes_with(INT32_MAX, "");
    assert_resumes_with(INT64_MAX, "");
}

static void test_readdir32_resumes_exactly_with_short_offsets(void **state) {
    const struct pair pair = find_pair(*state);
    mounted_enter(*state, "readdir32");
    put_text(pair.first.text, "");
    put_text(pair.second.text, "");
    assert_in_range(offset_after(pair.first.text), 0, INT32_MAX);
    assert_in_range(offset_after(pair.second.text), 0, INT32_MAX);
    const long between = offset_after(pair.first.text);
    assert_resumes_with(offset_after(pair.second.text), "");
    assert_resumes_with(between, pair.second.text);
    put_text("x", ""); /* Drops the kernel's cached listing. */
    assert_sys(unlink("x"));
    assert_resumes_with(between, pair.second.text);
    assert_sys(unlink(pair.first.text));
    assert_resumes_with(between, pair.second.text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_short_offsets_fit_and_lie_between_their_buckets),
        cmocka_unit_test(test_aliases_are_exact_and_never_reused),
        MOUNTED_TEST(test_listing_resumes_exactly_within_a_bucket),
        MOUNTED_TEST(test_readdir32_resumes_exactly_with_short_offsets),
    };
    return RUN_TESTS(tests);
}
