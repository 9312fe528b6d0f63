/* Runs a short workload again and again, with a fault at its first I/O call, then at its second,
 * and so on. With VARVE_STRIDE=N only every Nth call gets one. */
#include <inttypes.h>

#include "tests/table/model/driver.h"
#include "tests/table/store_rig.h"

enum {
    PAST_TIMES = 3,
    COMMITS_AFTERWARDS = 2,
    QUICK_SECRET_COST = 2,
};

typedef int workload_step(struct driver *d);

static int commit_some(struct driver *d) {
    int rc = 0;
    for (int i = 0; i < 4 && rc == 0; i++) {
        driver_pass_time(d);
        rc = driver_commit(d);
    }
    return rc;
}

static int kill_and_open(struct driver *d) {
    driver_kill(d);
    return driver_open(d);
}

static int cut_power_and_open(struct driver *d) {
    driver_cut_power(d, MEM_LOSE_SOME);
    return driver_open(d);
}

static int compact_widest(struct driver *d) {
    return varve_compact(d->tables[0], &test_error);
}

/* Both lists end with NULL. */
struct workload {
    workload_step *const *preparation; /* No fault strikes it. */
    workload_step *const *steps;
    workload_step *maintenance; /* Also tried after the fault, and after recovery. */
    const char *secret;         /* NULL unless the store is encrypted. */
};

/* Makes the store, fills it, and recovers it from a kill and a power cut. */
static workload_step *const no_steps[] = {NULL};
static workload_step *const growing_steps[] = {
    driver_open,  commit_some,    driver_sync,   commit_some, driver_flush, commit_some,
    driver_split, commit_some,    kill_and_open, commit_some, driver_scan,  driver_fix_past,
    commit_some,  compact_widest, commit_some,   driver_sync, commit_some,  cut_power_and_open,
    commit_some,  driver_close,   NULL};

static struct workload growing = {no_steps, growing_steps, compact_widest, NULL};
static struct workload growing_encrypted = {no_steps, growing_steps, compact_widest, "secret"};

static int keep_no_history(struct driver *d) {
    return driver_set_policy_to(d, MODEL_TABLES, "all:0");
}

static int grow_until_a_split(struct driver *d) {
    struct varve_status status = {0};
    while (status.regions == status.tables) {
        assert_ok(commit_some(d));
        assert_ok(driver_flush(d));
        assert_ok(varve_status(d->db, &status, &test_error));
    }
    d->options.region_bytes = VV_MIB; /* From the next open on. */
    return kill_and_open(d);
}

/* The commit does the maintenance, in which a failure is only logged. */
static int merge_regions(struct driver *d) {
    int rc = driver_flush(d);
    struct varve_status status;
    if (rc < 0 || (rc = driver_commit_journal(d)) < 0 ||
        (rc = varve_status(d->db, &status, &test_error)) < 0)
        return rc;
    return status.regions == status.tables ? 0 : vv_fail(&test_error, -EIO, "no merge");
}

static int collect_and_repack(struct driver *d) {
    struct varve_status before;
    struct varve_status after;
    int rc = varve_status(d->db, &before, &test_error);
    if (rc < 0 || (rc = driver_gc(d)) < 0 || (rc = varve_status(d->db, &after, &test_error)) < 0)
        return rc;
    assert_in_range(after.blob_bytes, 1, before.blob_bytes - 1);
    return 0;
}

/* Merges regions, thins around a snapshot, repacks and erases. */
static workload_step *const forgetting_steps[] = {
    merge_regions, keep_no_history, collect_and_repack, driver_toggle_snapshot, driver_erase, NULL};
static workload_step *const steps_to_forget[] = {
    driver_open, commit_some, commit_some,        driver_toggle_snapshot,
    commit_some, commit_some, grow_until_a_split, NULL};

static struct workload forgetting = {steps_to_forget, forgetting_steps, driver_gc, NULL};
static struct workload forgetting_encrypted = {steps_to_forget, forgetting_steps, driver_gc,
                                               "secret"};

static int alter_twice(struct driver *d) {
    const int rc = driver_alter(d);
    return rc < 0 ? rc : driver_alter(d);
}

/* Leaves cells from before each change in the log, in the memstores and in files. */
static workload_step *const changing_steps[] = {
    commit_some,    alter_twice,     commit_some,        driver_truncate,
    commit_some,    driver_drop,     driver_create,      commit_some,
    driver_merge,   driver_alter,    cut_power_and_open, commit_some,
    driver_compact, keep_no_history, driver_gc,          NULL};
static workload_step *const steps_before_changes[] = {
    driver_open, commit_some, commit_some, driver_split, driver_split, driver_flush, NULL};

static struct workload changing = {steps_before_changes, changing_steps, driver_gc, NULL};

static int drop_and_clone(struct driver *d) {
    const uint32_t made = d->tables_made;
    int rc = 0;
    while (rc == 0 && d->tables_made == made)
        if ((rc = driver_clone(d)) == 0 && d->tables_made == made) rc = driver_drop(d);
    return rc;
}

static int compact_newest(struct driver *d) {
    return driver_is_dropped(d, d->tables_made - 1)
               ? 0
               : varve_compact(d->tables[d->tables_made - 1], &test_error);
}

/* One clone goes from the log to the catalog by a flush, and one is recovered from the log first.
 */
static workload_step *const cloning_steps[] = {
    drop_and_clone,     commit_some, compact_newest,  drop_and_clone, commit_some,
    cut_power_and_open, commit_some, keep_no_history, driver_gc,      NULL};

static struct workload cloning = {steps_before_changes, cloning_steps, driver_gc, NULL};

struct sweep {
    const struct workload *workload;
    struct driver *driver;
    uint64_t call; /* The one that is failing, or 0 once the sweep has passed. */
};

static int setup(void **state) {
    struct sweep *const sweep = test_alloc(sizeof *sweep);
    sweep->workload = *state;
    *state = sweep;
    return 0;
}

static int teardown(void **state) {
    struct sweep *const sweep = *state;
    if (sweep->call) print_error("with a fault at I/O call %" PRIu64 "\n", sweep->call);
    driver_free(sweep->driver);
    free(sweep);
    return 0;
}

/* Stops at the first step that fails. */
static bool run_steps(struct driver *d, workload_step *const *steps) {
    for (size_t i = 0; steps[i]; i++) {
        const int rc = steps[i](d);
        if (rc == 0) continue;
        if (rc != -EIO && rc != -ENOSPC) test_fail("step %zu: %s (%d)", i, test_error.msg, rc);
        return false;
    }
    return true;
}

/* As fsck finds it before anything has recovered it. */
static void assert_clean_as_left(const struct driver *d) {
    if (!d->created) return;
    struct varve_options options = d->options;
    options.read_only = true;
    struct varve *db = NULL;
    assert_ok(embedded_open(d->env, &options, EMBEDDED_INLINE, &db, &test_error));
    assert_store_is_clean(db);
    assert_ok(varve_close(db, &test_error));
}

/* The store is clean, opens, holds what it must, and goes on working. */
static void assert_recovers(struct driver *d, workload_step *maintenance) {
    assert_clean_as_left(d);
    assert_ok(driver_open(d));
    assert_store_is_clean(d->db);
    assert_ok(driver_check_all(d, PAST_TIMES));
    for (int i = 0; i < COMMITS_AFTERWARDS; i++) assert_ok(driver_commit(d));
    assert_ok(driver_sync(d));
    if (rng_one_in(&d->rng, 2)) assert_ok(maintenance(d));
    assert_ok(driver_check_erasure(d));
    driver_cut_power(d, MEM_LOSE_ALL);
    assert_ok(driver_open(d));
    assert_ok(driver_check_all(d, 0));
}

static void assert_reads_work(struct driver *d) {
    const int rc = driver_check_all(d, 1);
    if (rc != -EBADMSG || !driver_disk_lost_writes(d)) assert_ok(rc);
}

/* A store that has failed may refuse anything, but what it accepts counts as ever. */
static void carry_on_regardless(struct driver *d, workload_step *maintenance) {
    assert_ok(driver_settle(d));
    assert_reads_work(d);
    workload_step *const steps[] = {driver_commit, driver_sync, driver_commit,
                                    driver_flush,  maintenance, driver_commit};
    for (size_t i = 0; i < VV_COUNT(steps); i++) {
        if (rng_one_in(&d->rng, 4) || steps[i](d) == 0) continue;
        assert_ok(driver_settle(d));
    }
    assert_reads_work(d);
}

static void stop_somehow(struct driver *d) {
    if (rng_one_in(&d->rng, 3) && d->is_ready) (void)driver_close(d);
    if (rng_one_in(&d->rng, 3))
        driver_kill(d);
    else
        driver_cut_power(d, rng_one_in(&d->rng, 2) ? MEM_LOSE_ALL : MEM_LOSE_SOME);
}

/* Returns false if the workload ended before the call. */
static bool run_with_fault(struct sweep *sweep, struct rng rng, enum mem_fault fault) {
    driver_free(sweep->driver);
    struct driver *const d = sweep->driver = driver_new(rng);
    d->options.compress_level = VARVE_NO_COMPRESSION; /* A third of the time otherwise. */
    d->options.cache_bytes = VV_MIB;
    d->options.memstore_bytes = 24 * VV_KIB;
    d->options.region_bytes = 2 * VV_KIB;
    d->options.secret_cost = QUICK_SECRET_COST;
    if (sweep->workload->secret) d->options.secret = slice_of_string(sweep->workload->secret);
    if (sweep->workload->steps == forgetting_steps) d->busy_rows = 2;
    d->keeps_all_history = sweep->workload->steps == cloning_steps;
    assert_true(run_steps(d, sweep->workload->preparation));
    mem_env_fail_call(d->env, sweep->call, fault);
    const bool finished = run_steps(d, sweep->workload->steps);
    if (!mem_env_disarm(d->env)) {
        if (!finished) test_fail("with no fault: %s", test_error.msg);
        return false;
    }
    d->rng.state += sweep->call << 32; /* Up to here every run has made the same choices. */
    if (fault == MEM_FAULT_POWER_CUT) {
        driver_cut_power(d, rng_one_in(&d->rng, 4) ? MEM_LOSE_ALL : MEM_LOSE_SOME);
    } else {
        if (d->is_ready) carry_on_regardless(d, sweep->workload->maintenance);
        stop_somehow(d);
    }
    assert_recovers(d, sweep->workload->maintenance);
    return true;
}

static void run_sweep(struct sweep *sweep, uint64_t seed, enum mem_fault fault) {
    struct rng seeds = rng_for_test(seed);
    for (uint64_t left = test_setting("VARVE_ROUNDS", 1); left > 0; left--) {
        const struct rng rng = rng_fork(&seeds);
        const uint64_t stride = test_setting("VARVE_STRIDE", 1);
        sweep->call = 1 + seed % stride;
        uint64_t faults = 0;
        for (; run_with_fault(sweep, rng, fault); faults++) sweep->call += stride;
        print_message("survived %" PRIu64 " faults\n", faults);
        assert_true(sweep->call > 100);
    }
    sweep->call = 0;
}

static void test_store_survives_a_power_cut_at_every_call(void **state) {
    run_sweep(*state, 1, MEM_FAULT_POWER_CUT);
}

static void test_store_survives_an_io_error_at_every_call(void **state) {
    run_sweep(*state, 2, MEM_FAULT_EIO);
}

static void test_store_survives_a_full_disk_at_every_call(void **state) {
    run_sweep(*state, 3, MEM_FAULT_ENOSPC);
}

static void test_store_survives_a_short_write_at_every_call(void **state) {
    run_sweep(*state, 4, MEM_FAULT_SHORT_WRITE);
}

#define SWEEP_TEST(test, workload)                                                                 \
    { #test "_while_" #workload, test, setup, teardown, &(workload) }

int main(void) {
    const struct CMUnitTest tests[] = {
        SWEEP_TEST(test_store_survives_a_power_cut_at_every_call, growing),
        SWEEP_TEST(test_store_survives_an_io_error_at_every_call, growing),
        SWEEP_TEST(test_store_survives_a_full_disk_at_every_call, growing),
        SWEEP_TEST(test_store_survives_a_short_write_at_every_call, growing),
        SWEEP_TEST(test_store_survives_a_power_cut_at_every_call, forgetting),
        SWEEP_TEST(test_store_survives_an_io_error_at_every_call, forgetting),
        SWEEP_TEST(test_store_survives_a_full_disk_at_every_call, forgetting),
        SWEEP_TEST(test_store_survives_a_short_write_at_every_call, forgetting),
        SWEEP_TEST(test_store_survives_a_power_cut_at_every_call, changing),
        SWEEP_TEST(test_store_survives_an_io_error_at_every_call, changing),
        SWEEP_TEST(test_store_survives_a_full_disk_at_every_call, changing),
        SWEEP_TEST(test_store_survives_a_short_write_at_every_call, changing),
        SWEEP_TEST(test_store_survives_a_power_cut_at_every_call, cloning),
        SWEEP_TEST(test_store_survives_an_io_error_at_every_call, cloning),
        SWEEP_TEST(test_store_survives_a_short_write_at_every_call, cloning),
        SWEEP_TEST(test_store_survives_a_power_cut_at_every_call, growing_encrypted),
        SWEEP_TEST(test_store_survives_a_short_write_at_every_call, growing_encrypted),
        SWEEP_TEST(test_store_survives_a_power_cut_at_every_call, forgetting_encrypted),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
