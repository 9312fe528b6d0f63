/* The model against libvarve's other half: every call goes through a real mount. */
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    PAST_TIMES = 6,
};

static struct driver *driver; /* The fixture's state is the mount. */

static int teardown(void **state) {
    driver_free(driver);
    driver = NULL;
    return mount_rig_teardown(state);
}

static int change_something(struct driver *d) {
    static int (*const changes[])(struct driver * d) = {
        driver_alter,  driver_alter, driver_alter, driver_truncate, driver_drop,   driver_create,
        driver_create, driver_split, driver_merge, driver_flush,    driver_compact};
    return RNG_PICK(&d->rng, changes)(d);
}

static void run_steps(struct driver *d, uint64_t count) {
    static int (*const everyday[])(struct driver * d) = {
        driver_commit,       driver_commit,       driver_commit,       driver_commit,
        driver_update,       driver_get,          driver_get_many,     driver_scan,
        driver_scan,         driver_scan_history, driver_scan_changes, driver_advance_held_scan,
        driver_check_catalog};
    for (uint64_t i = 0; i < count; i++)
        assert_ok(rng_one_in(&d->rng, 20) ? change_something(d) : RNG_PICK(&d->rng, everyday)(d));
    assert_ok(driver_check_all(d, PAST_TIMES));
}

static void test_table_matches_model_through_a_mount_and_without_it(void **state) {
    struct mount_rig *const rig = *state;
    const uint64_t steps = test_setting("VARVE_STEPS", 1500);
    mount_rig_mount(rig, NULL);
    struct driver *const d = driver = driver_new(rng_for_test(1));
    d->work = EMBEDDED_THREADS;
    d->keeps_journal = false;
    d->path = rig->mount.text;
    assert_ok(driver_open(d));
    run_steps(d, steps / 2);
    assert_ok(driver_close(d));

    mount_rig_kill(rig);
    d->path = rig->store.text;
    assert_ok(driver_open(d));
    run_steps(d, steps / 10);
    assert_ok(driver_close(d));

    mount_rig_mount(rig, NULL);
    assert_ok(driver_open(d)); /* By the store's path, which leads to its mount. */
    run_steps(d, steps / 2);
    assert_ok(driver_close(d));
    mount_rig_unmount(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        test_table_matches_model_through_a_mount_and_without_it, mount_rig_setup, teardown)};
    return RUN_TESTS(tests);
}
