/* The moments of a directory, against the seconds in which its past looks different. */
#include "base/cache.h"
#include "fs/history/dir_moments.h"
#include "tests/fs/history/history_rig.h"
#include "tests/support/files.h"
#include "tests/support/rng.h"

enum {
    MOST = 100,
    STEPS = 80,
    LARGE = 300, /* Files enough for the moments to be cached. */
};

static int collect(void *times, int64_t time) {
    assert_true(VEC_PUSH((time_list *)times, moment_round_up(time)));
    return 0;
}

static struct dir_past open_past(struct fs_rig *t, const char *path, struct cache *cache) {
    struct dir_past past;
    assert_int_equal(dir_past_open(rows_of(t), rig_id(t, path), &past, &test_error), 1);
    past.cache = cache;
    past.cache_object = past.id;
    return past;
}

static time_list moments_of(struct fs_rig *t, const char *path, struct cache *cache) {
    struct dir_past past = open_past(t, path, cache);
    time_list times = {0};
    assert_ok(dir_moments_list(&past, MOST, collect, &times, &test_error));
    dir_past_close(&past);
    return times;
}

static bool is_among(const time_list *times, int64_t time) {
    for (size_t i = 0; i < times->len; i++)
        if (times->at[i] == time) return true;
    return false;
}

/* Returns the end of the second that it leaves. */
static int64_t next_second(struct fs_rig *t) {
    const int64_t end = moment_round_up(fs_rig_moment(t));
    mem_env_pass_time(t->env, VV_NS_PER_S);
    return end;
}

struct digest {
    const struct rows *rows;
    int64_t time;
    uint64_t sum;
};

static int add_inode(void *context, const struct fs_entry *entry, vv_error *err) {
    struct digest *const d = context;
    const struct fs_ref file = {entry->id, d->time};
    struct rows_key row;
    const struct varve_column column = {.row = rows_id_key(&row, file.id),
                                        .family = FAMILY_META,
                                        .qualifier = slice_of_string(ROWS_ATTR)};
    struct varve_cell *attr = NULL;
    assert_int_equal(varve_get(d->rows->table, &column, d->time, &attr, err), 1);
    d->sum = (d->sum * 31 + file.id) * 31 + (uint64_t)attr->committed;
    varve_cell_free(attr);
    return S_ISDIR(entry->type) ? rows_walk_entries(d->rows, file, add_inode, d, err) : 0;
}

/* Returns 0 if the directory has no past at that time. */
static uint64_t digest_of(const struct dir_past *past, int64_t time) {
    struct digest d = {.rows = past->rows, .time = time};
    struct fs_entry top = {.type = S_IFDIR};
    if (assert_ok(dir_past_find(past, time, &top.id, &test_error)))
        assert_ok(add_inode(&d, &top, &test_error));
    return d.sum;
}

static void change_at_random(struct fs_rig *t, struct rng *rng, const char *kept_in_place) {
    static const char *const dirs[] = {"a", "b", "a/x", "b/x", "a/y", "a/x/y"};
    const char *const dir = RNG_PICK(rng, dirs);
    const char *const other = RNG_PICK(rng, dirs);
    const bool may_go = strcmp(dir, kept_in_place) != 0;
    if (!rig_id(t, dir)) {
        if (rig_name(t, dir).dir) rig_mkdir(t, dir);
    } else if (may_go && rng_one_in(rng, 8)) {
        rig_remove(t, dir);
    } else if (may_go && !rig_id(t, other) && rig_name(t, other).dir &&
               !fs_path_is_within(other, dir)) {
        rig_move(t, dir, other);
    } else {
        rig_save(t, path_format("%s/f%u", dir, rng_below(rng, 2)).text, "text");
    }
}

static void test_moments_are_the_seconds_in_which_the_past_differs(void **state) {
    struct fs_rig *const t = *state;
    struct rng rng = rng_for_test(1);
    int64_t ends[STEPS];
    mem_env_pass_time(t->env, VV_NS_PER_S / 2);
    for (size_t i = 0; i < STEPS; i++) {
        change_at_random(t, &rng, "");
        ends[i] = next_second(t);
    }
    const char *const paths[] = {"a", "b", "a/x", "b/x", "a/x/y"};
    for (size_t p = 0; p < VV_COUNT(paths); p++) {
        if (!rig_id(t, paths[p])) rig_mkdir(t, paths[p]);
        time_list listed = moments_of(t, paths[p], NULL);
        struct dir_past past = open_past(t, paths[p], NULL);
        uint64_t before = 0;
        for (size_t i = 0; i < STEPS; i++) {
            const uint64_t digest = digest_of(&past, ends[i]);
            if (digest) assert_int_equal(is_among(&listed, ends[i]), digest != before);
            before = digest;
        }
        dir_past_close(&past);
        VEC_FREE(&listed);
    }
}

static void test_cached_moments_catch_up_with_the_changes_since(void **state) {
    struct fs_rig *const t = *state;
    struct rng rng = rng_for_test(2);
    struct cache *cache = NULL;
    assert_ok(cache_new(VV_MIB, &cache, &test_error));
    rig_mkdir(t, "a");
    for (int i = 0; i < LARGE; i++) rig_save(t, path_format("a/%d", i).text, "");
    for (int i = 0; i < STEPS / 2; i++) {
        (void)next_second(t);
        change_at_random(t, &rng, i < STEPS / 3 ? "a" : "");
        if (!rig_id(t, "a") || rng_one_in(&rng, 2)) continue;
        time_list walked = moments_of(t, "a", NULL);
        time_list cached = moments_of(t, "a", cache);
        assert_int_equal(cached.len, walked.len);
        assert_memory_equal(cached.at, walked.at, walked.len * sizeof *walked.at);
        VEC_FREE(&walked);
        VEC_FREE(&cached);
    }
    assert_true(cache_count(cache).hits > 0);
    cache_free(cache);
}

static void test_old_moments_are_thinned_and_recent_ones_are_not(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "a");
    int64_t last = 0;
    for (int i = 0; i < 3 * MOST; i++) {
        rig_save(t, "a/f", "text");
        last = next_second(t);
    }
    time_list listed = moments_of(t, "a", NULL);
    assert_in_range(listed.len, MOST / 3, MOST);
    for (int i = 0; i < 5; i++) assert_true(is_among(&listed, last - i * VV_NS_PER_S));
    assert_true(listed.at[0] < last - 2 * VV_NS_PER_S * MOST);
    VEC_FREE(&listed);
}

static void test_moments_follow_retention(void **state) {
    struct fs_rig *const t = *state;
    struct cache *cache = NULL;
    assert_ok(cache_new(VV_MIB, &cache, &test_error));
    rig_mkdir(t, "a");
    for (int i = 0; i < LARGE; i++) {
        rig_save(t, path_format("a/%d", i).text, "");
        if (i % (LARGE / 10) == 0) mem_env_pass_time(t->env, 1000 * VV_NS_PER_S);
    }
    time_list before = moments_of(t, "a", cache);
    mem_env_pass_time(t->env, 10000 * VV_NS_PER_S);
    rig_save(t, "elsewhere", "");
    rig_retain(t, "all:1m+hourly:1d");
    time_list walked = moments_of(t, "a", NULL);
    time_list cached = moments_of(t, "a", cache);
    assert_in_range(walked.len, 3, 4);
    assert_true(before.len > walked.len);
    for (size_t i = 0; i < walked.len; i++)
        assert_int_equal(varve_readable_before(t->db, NULL, walked.at[i]), walked.at[i]);
    assert_int_equal(cached.len, walked.len);
    assert_memory_equal(cached.at, walked.at, walked.len * sizeof *walked.at);
    VEC_FREE(&before);
    VEC_FREE(&walked);
    VEC_FREE(&cached);
    cache_free(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_moments_are_the_seconds_in_which_the_past_differs),
        FS_TEST(test_cached_moments_catch_up_with_the_changes_since),
        FS_TEST(test_moments_follow_retention),
        FS_TEST(test_old_moments_are_thinned_and_recent_ones_are_not),
    };
    return RUN_TESTS(tests);
}
