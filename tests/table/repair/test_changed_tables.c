/* Checking, repairing and copying a store whose tables have been altered, truncated and dropped.
 * The model says what every time must show afterwards. */
#include "table/fsck.h"
#include "table/replicate.h"
#include "tests/table/model/driver.h"
#include "tests/table/store_rig.h"

enum {
    PAST_TIMES = 12,
    COMMITS_PER_CHANGE = 6,
};

#define ROUNDS test_setting("VARVE_ROUNDS", 2)

/* The last changes are followed by no flush. */
static void change_tables(struct driver *d) {
    static int (*const steps[])(struct driver * d) = {
        driver_alter, driver_split,  driver_alter,   driver_truncate, driver_flush,
        driver_drop,  driver_create, driver_alter,   driver_merge,    driver_compact,
        driver_drop,  driver_alter,  driver_truncate};
    for (size_t i = 0; i < VV_COUNT(steps); i++) {
        for (int commits = 0; commits < COMMITS_PER_CHANGE; commits++) {
            driver_pass_time(d);
            assert_ok(driver_commit(d));
        }
        assert_ok(steps[i](d));
    }
}

static struct driver *next_round(void **state, struct rng *rng, bool keeps_all_history) {
    driver_free(*state);
    struct driver *const d = *state = driver_new(rng_fork(rng));
    d->options.compress_level = VARVE_NO_COMPRESSION; /* So that the catalog can be found. */
    d->keeps_all_history = keeps_all_history;
    assert_ok(driver_open(d));
    change_tables(d);
    return d;
}

static int free_driver(void **state) {
    driver_free(*state);
    return 0;
}

/* Takes another disk for the closed store's own, for a while, and frees it. */
static void assert_matches_model(struct driver *d, struct env *env) {
    struct env *const own = d->env;
    d->env = env;
    assert_ok(driver_open(d));
    assert_store_is_clean(d->db);
    assert_ok(driver_check_all(d, PAST_TIMES));
    for (size_t i = 0; i < d->change_times.len; i++)
        assert_ok(driver_check_catalog_at(d, d->change_times.at[i]));
    driver_kill(d);
    d->env = own;
    mem_env_free(env);
}

static int refuse_loss(void *context, const struct finding *finding, vv_error *err) {
    (void)context;
    return finding->loss ? vv_fail(err, -EBADMSG, "%s: %s", finding->file, finding->message) : 0;
}

/* Removes the files that have `part` in their name and, unless that is NULL, hold `text`. */
static void lose(struct env *env, const char *part, const char *text) {
    size_t lost = 0;
    for (size_t i = 0; mem_env_name(env, i);) {
        const char *const name = mem_env_name(env, i);
        const struct buf *const bytes = mem_env_content(env, name);
        if (strstr(name, part) && (!text || memmem(bytes->ptr, bytes->len, text, strlen(text)))) {
            assert_ok(env->ops->remove(env, name, &test_error));
            lost++;
        } else {
            i++;
        }
    }
    assert_true(lost > 0);
}

static void assert_repair_costs_nothing(void **state, void (*harm)(struct env *env),
                                        bool needs_history) {
    struct rng rng = rng_for_test(1);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct driver *const d = next_round(state, &rng, needs_history);
        assert_ok(driver_sync(d));
        driver_cut_power(d, MEM_LOSE_ALL);
        struct env *const env = mem_env_clone(d->env);
        harm(env);
        assert_ok(fsck_repair(env, &(struct repair_options){.reporter = {refuse_loss, NULL}},
                              &test_error));
        memset(d->chosen_splits, 0, sizeof d->chosen_splits);
        assert_matches_model(d, env);
    }
}

static void lose_catalog(struct env *env) {
    lose(env, ".cells", driver_table_name(DRIVER_JOURNAL_TABLE));
}

static void lose_root_and_manifests(struct env *env) {
    lose(env, "store", NULL);
    lose(env, ".region", NULL);
}

static void test_repair_of_a_lost_catalog_keeps_every_change(void **state) {
    assert_repair_costs_nothing(state, lose_catalog, false);
}

/* Only history tells that a shared file is stale, as docs/reference/fsck.md says. */
static void test_repair_of_a_lost_root_and_manifests_keeps_every_change(void **state) {
    assert_repair_costs_nothing(state, lose_root_and_manifests, true);
}

/* Returns the fingerprint. */
static uint64_t update_and_check(struct driver *d, struct env *replica) {
    struct copy_result result;
    assert_ok(copy_store(d->db, replica, &(struct replica_options){0}, &result, &test_error));
    assert_ok(driver_close(d));
    assert_matches_model(d, mem_env_clone(replica));
    assert_ok(driver_open(d));
    return result.fingerprint;
}

static void test_replica_follows_every_change(void **state) {
    static int (*const changes[])(struct driver * d) = {driver_alter, driver_truncate};
    struct rng rng = rng_for_test(2);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct driver *const d = next_round(state, &rng, false);
        struct env *const replica = mem_env_new(round);
        mem_env_pass_time(replica, VV_NS_PER_HOUR);
        uint64_t fingerprint = update_and_check(d, replica);
        for (size_t i = 0; i < VV_COUNT(changes); i++) { /* Each is all that there is to copy. */
            assert_ok(changes[i](d));
            assert_int_not_equal(copy_fingerprint(d->db), fingerprint);
            fingerprint = update_and_check(d, replica);
        }
        change_tables(d);
        assert_ok(driver_set_policy_to(d, MODEL_TABLES, "all:0"));
        assert_ok(driver_gc(d));
        (void)update_and_check(d, replica);
        mem_env_free(replica);
    }
}

#define DRIVER_TEST(test) cmocka_unit_test_teardown(test, free_driver)

int main(void) {
    const struct CMUnitTest tests[] = {
        DRIVER_TEST(test_repair_of_a_lost_catalog_keeps_every_change),
        DRIVER_TEST(test_repair_of_a_lost_root_and_manifests_keeps_every_change),
        DRIVER_TEST(test_replica_follows_every_change),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
