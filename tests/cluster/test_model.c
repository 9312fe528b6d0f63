/* The table model against a cluster, whose servers come and go. */
#include <signal.h>

#include "tests/support/mount_rig.h"
#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    PAST_TIMES = 6,
};

#define STEPS test_setting("VARVE_STEPS", 1000)

typedef int action(struct driver *d);

static struct driver *driver;
static struct cluster_rig *cluster;

static int teardown(void **state) {
    driver_free(driver);
    driver = NULL;
    return mount_rig_teardown(state);
}

static struct driver *open_driver(struct mount_rig *rig, uint64_t seed) {
    cluster = &rig->cluster;
    cluster->region_size = "16K";
    mount_rig_use_cluster(rig);
    struct driver *const d = driver = driver_new(rng_for_test(seed));
    d->work = EMBEDDED_THREADS;
    d->keeps_journal = false;
    d->path = rig->store.text;
    return d;
}

static int replace_server(struct driver *d) {
    assert_int_equal(cluster_rig_end(cluster, rng_below(&d->rng, CLUSTER_SERVERS), SIGTERM), 0);
    cluster_rig_start(cluster);
    return 0;
}

static int reopen(struct driver *d) {
    return driver_close(d) < 0 ? test_error.code : driver_open(d);
}

static void run_steps(struct driver *d, action *const *events, size_t count, uint32_t one_in) {
    static action *const everyday[] = {driver_commit, driver_commit, driver_commit,
                                       driver_commit, driver_get,    driver_get_many,
                                       driver_scan,   driver_scan,   driver_advance_held_scan};
    for (uint64_t i = 0; i < STEPS / 2; i++) {
        if (rng_one_in(&d->rng, one_in)) assert_ok(events[rng_below(&d->rng, count)](d));
        assert_ok(RNG_PICK(&d->rng, everyday)(d));
    }
    assert_ok(driver_check_all(d, PAST_TIMES));
}

/* The same handle, with its open scans, goes on past the server that was killed. */
static void run_across_a_kill(struct driver *d, action *const *events, size_t count,
                              uint32_t one_in) {
    assert_ok(driver_open(d));
    run_steps(d, events, count, one_in);
    (void)cluster_rig_end(cluster, rng_below(&d->rng, CLUSTER_SERVERS), SIGKILL);
    cluster_rig_start(cluster);
    run_steps(d, events, count, one_in);
    assert_ok(driver_close(d));
    assert_command_ok(ARGV(varve_command, "fsck", d->path));
}

static int change_something(struct driver *d) {
    static action *const changes[] = {driver_alter,  driver_alter,  driver_truncate, driver_drop,
                                      driver_create, driver_create, driver_split,    driver_split,
                                      driver_merge,  driver_flush,  driver_compact,  replace_server,
                                      reopen};
    return RNG_PICK(&d->rng, changes)(d);
}

static void test_table_matches_model_while_tables_regions_and_servers_change(void **state) {
    static action *const events[] = {change_something,    driver_update,       driver_update,
                                     driver_fix_past,     driver_scan_history, driver_scan_changes,
                                     driver_check_catalog};
    run_across_a_kill(open_driver(*state, 1), events, VV_COUNT(events), 2);
}

static void test_table_matches_model_at_every_time_that_retention_leaves(void **state) {
    static action *const events[] = {driver_set_policy, driver_toggle_snapshot, driver_toggle_pin,
                                     driver_gc,         driver_flush,           driver_compact,
                                     driver_split,      driver_check_retention};
    struct driver *const d = open_driver(*state, 2);
    d->keeps_journal = true;
    d->may_have_collected = true;
    run_across_a_kill(d, events, VV_COUNT(events), 10);
}

/* It sets no policy, since the master would then remove times between their choice and their use.
 */
static void test_clones_match_model_wherever_their_ancestors_regions_are(void **state) {
    static action *const events[] = {
        driver_clone,     driver_clone,  driver_clone,        driver_drop,         change_something,
        change_something, driver_update, driver_scan_history, driver_scan_changes, driver_gc};
    struct driver *const d = open_driver(*state, 3);
    d->keeps_all_history = true;
    d->keeps_journal = true;
    d->may_have_collected = true;
    run_across_a_kill(d, events, VV_COUNT(events), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_table_matches_model_while_tables_regions_and_servers_change, mount_rig_setup,
            teardown),
        cmocka_unit_test_setup_teardown(
            test_table_matches_model_at_every_time_that_retention_leaves, mount_rig_setup,
            teardown),
        cmocka_unit_test_setup_teardown(
            test_clones_match_model_wherever_their_ancestors_regions_are, mount_rig_setup,
            teardown),
    };
    return RUN_TESTS(tests);
}
