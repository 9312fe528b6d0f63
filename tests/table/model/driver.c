/* The life of the store under test: opening, stopping, time and maintenance. */
#include "tests/table/model/driver.h"

#include "tests/support/test.h"

struct driver *driver_new(struct rng rng) {
    static const uint64_t memstore_bytes[] = {4 * VV_KIB, 12 * VV_KIB, 48 * VV_KIB};
    static const uint64_t region_bytes[] = {4 * VV_KIB, 16 * VV_KIB, 0};
    static const uint64_t cache_bytes[] = {1, 32 * VV_KIB, 0};
    static const int32_t levels[] = {0, 1, VARVE_NO_COMPRESSION};
    static const uint32_t busy_rows[] = {2, 8, MODEL_ROWS - 1};
    struct driver *const d = test_alloc(sizeof *d);
    d->options.mode = VARVE_CREATE_NEW;
    d->options.memstore_bytes = RNG_PICK(&rng, memstore_bytes);
    d->options.region_bytes = RNG_PICK(&rng, region_bytes);
    d->options.cache_bytes = RNG_PICK(&rng, cache_bytes);
    d->options.compress_level = RNG_PICK(&rng, levels);
    d->work = EMBEDDED_INLINE;
    d->keeps_journal = true;
    d->busy_rows = RNG_PICK(&rng, busy_rows);
    d->env = mem_env_new(rng_next(&rng));
    keys_generate(&d->model.rows, MODEL_ROWS, &rng);
    keys_generate(&d->model.qualifiers, MODEL_QUALIFIERS, &rng);
    assert_ok(varve_retention_parse("all:48h+hourly:14d+daily:90d",
                                    &d->retention.policies[MODEL_TABLES], &(int64_t){0},
                                    &test_error));
    d->rng = rng;
    return d;
}

void driver_free(struct driver *d) {
    if (!d) return;
    driver_kill(d);
    mem_env_free(d->env);
    model_free(&d->model);
    VEC_FREE(&d->commits);
    VEC_FREE(&d->change_times);
    VEC_FREE(&d->in_doubt);
    VEC_FREE(&d->retention.removed);
    free(d);
}

bool driver_disk_lost_writes(const struct driver *d) {
    const char *const name = mem_env_failed_sync(d->env);
    return !d->knows_of_lost_writes && (strstr(name, ".log") || strstr(name, ".pack"));
}

static void expect_only_what_is_durable(struct driver *d) {
    d->must_keep = d->durable;
    memset(d->blobs, 0, sizeof d->blobs);
}

int driver_open(struct driver *d) {
    if (driver_disk_lost_writes(d)) {
        expect_only_what_is_durable(d);
        d->knows_of_lost_writes = true;
    }
    int rc = d->path ? varve_open(d->path, NULL, &d->db, &test_error)
                     : embedded_open(d->env, &d->options, d->work, &d->db, &test_error);
    if (rc < 0 && d->options.mode == VARVE_CREATE_NEW) d->options.mode = VARVE_OPEN_OR_CREATE;
    if (rc < 0) return rc;
    d->options.mode = VARVE_OPEN_EXISTING;

    struct varve_status status;
    if ((rc = varve_status(d->db, &status, &test_error)) < 0) return rc;
    if (d->created) assert_int_equal(status.created, d->created);
    d->created = status.created;
    if ((rc = driver_find_tables(d)) < 0 || (rc = driver_create_first_tables(d)) < 0 ||
        (rc = driver_settle(d)) < 0)
        return rc;
    assert_true(varve_now(d->db) >= VV_MAX(d->fixed, driver_last_commit(d)));
    if ((rc = driver_check_retention(d)) < 0) return rc;
    d->is_ready = true;
    return 0;
}

/* Notes that a call which promises durability has returned `rc`. */
static int made_durable(struct driver *d, int rc, int64_t time) {
    if (rc == 0) d->durable = VV_MAX(d->durable, VV_MIN(time, d->must_keep));
    return rc;
}

int driver_close(struct driver *d) {
    driver_drop_held_scans(d);
    driver_leave_retention(d);
    const int rc = varve_close(d->db, &test_error);
    d->db = NULL;
    d->is_ready = false;
    return made_durable(d, rc, INT64_MAX);
}

void driver_kill(struct driver *d) {
    mem_env_halt(d->env);
    driver_drop_held_scans(d);
    driver_leave_retention(d);
    vv_error ignored;
    (void)varve_close(d->db, &ignored);
    d->db = NULL;
    d->is_ready = false;
    mem_env_resume(d->env);
}

void driver_cut_power(struct driver *d, enum mem_loss loss) {
    driver_kill(d);
    mem_env_reboot(d->env, loss);
    expect_only_what_is_durable(d);
}

int64_t driver_last_commit(const struct driver *d) {
    return d->commits.len ? d->commits.at[d->commits.len - 1] : 0;
}

int driver_pass_time(struct driver *d) {
    static const uint32_t spans_ns[] = {3000, 3000000, 60000000, 1500000000};
    mem_env_pass_time(d->env, rng_below(&d->rng, RNG_PICK(&d->rng, spans_ns)));
    return 0;
}

int driver_sync(struct driver *d) {
    return made_durable(d, varve_sync(d->db, &test_error), INT64_MAX);
}

int driver_fix_past(struct driver *d) {
    const int64_t time = rng_one_in(&d->rng, 2) ? varve_now(d->db) : driver_past_time(d);
    const int rc = varve_fix_past(d->db, time, &test_error);
    if (rc == 0) d->fixed = VV_MAX(d->fixed, time);
    return made_durable(d, rc, time);
}

int driver_flush(struct driver *d) {
    return varve_flush(d->db, &test_error);
}
