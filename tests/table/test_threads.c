/* Writers move money between rows of different regions while readers add it up, and the store
 * flushes, compacts and splits behind them. A batch that is seen in part changes the sum. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/endian.h"
#include "base/thread.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    WRITERS = 3,
    READERS = 2,
    ACCOUNTS = 40 * WRITERS, /* Writer W owns those that leave the remainder W. */
    TRANSFERS = 2500,        /* By each writer. */
    OPENING_BALANCE = 1000000,
    RECORD_BYTES = 120,
    REMEMBERED_TIMES = 16,
};

struct bank {
    struct store_rig *rig;
    atomic_int writers_left;
    bool forgets; /* It keeps no history, and is collected without pause. */
};

struct worker {
    struct bank *bank;
    uint32_t number;
    struct rng rng;
    int (*run)(struct worker *w);
    pthread_t thread;
    int result;
    vv_error err;
};

/* What one scan saw. */
struct audit {
    int64_t time;
    uint64_t digest;
    struct varve_pin *pin;
};

static struct varve_column account_column(uint32_t account, uint8_t row[4]) {
    store_u32(row, account);
    return (struct varve_column){.row = slice_of(row, 4)};
}

static void put_balance(struct varve_batch *batch, struct varve_table *table, uint32_t account,
                        uint64_t balance, struct rng *rng) {
    uint8_t row[4];
    const struct varve_column column = account_column(account, row);
    uint8_t record[RECORD_BYTES];
    memset(record, 0, sizeof record); /* Equal balances then share a blob. */
    if (rng_one_in(rng, 3)) rng_fill(rng, record, sizeof record);
    store_u64(record, balance);
    if (rng_one_in(rng, 4)) varve_delete_row(batch, table, column.row);
    (rng_one_in(rng, 4) ? varve_put_blob : varve_put)(batch, table, &column, VARVE_AUTO_VERSION,
                                                      slice_of(record, sizeof record));
}

static int balance_of(struct varve *db, const struct varve_cell *cell, uint64_t *balance,
                      vv_error *err) {
    uint8_t bytes[sizeof *balance];
    if (cell->is_blob && varve_blob_read(db, &cell->blob, 0, sizeof bytes, bytes, err) < 0)
        return vv_error_code(err);
    *balance = load_u64(cell->is_blob ? bytes : cell->value.ptr);
    return 0;
}

/* Reads the balance back from the store, so a commit that its own writer cannot see loses money. */
static int add_to_account(struct worker *w, struct varve_batch *batch, uint32_t account,
                          int64_t amount) {
    struct store_rig *const t = w->bank->rig;
    uint8_t row[4];
    const struct varve_column column = account_column(account, row);
    struct varve_cell *cell = NULL;
    int rc = varve_get(t->table, &column, VARVE_PRESENT, &cell, &w->err);
    if (rc == 0) rc = vv_fail(&w->err, -ENOENT, "account %u has gone", account);
    uint64_t balance = 0;
    if (rc == 1) rc = balance_of(t->db, cell, &balance, &w->err);
    varve_cell_free(cell);
    if (rc == 0) put_balance(batch, t->table, account, balance + (uint64_t)amount, &w->rng);
    return rc;
}

static int transfer(struct worker *w, struct varve_batch *batch) {
    const uint32_t owned = ACCOUNTS / WRITERS;
    const uint32_t from = rng_below(&w->rng, owned);
    const uint32_t to = (from + rng_between(&w->rng, 1, owned - 1)) % owned;
    const int64_t amount = rng_between(&w->rng, 1, w->bank->forgets ? 3 : 100);
    if (add_to_account(w, batch, from * WRITERS + w->number, -amount) < 0 ||
        add_to_account(w, batch, to * WRITERS + w->number, amount) < 0 ||
        varve_batch_commit(batch, NULL, &w->err) < 0)
        return vv_error_code(&w->err);
    mem_env_pass_time(w->bank->rig->env, rng_below(&w->rng, VV_NS_PER_MS));
    return rng_one_in(&w->rng, 50) ? varve_sync(w->bank->rig->db, &w->err) : 0;
}

static int run_writer(struct worker *w) {
    struct varve_batch *batch = NULL;
    int rc = varve_batch_new(w->bank->rig->db, &batch, &w->err);
    for (int i = 0; i < TRANSFERS && rc == 0; i++) rc = transfer(w, batch);
    varve_batch_free(batch);
    w->bank->writers_left--;
    return rc;
}

static int run_audit(struct store_rig *t, struct audit *audit, vv_error *err) {
    struct varve_scan *scan = NULL;
    int rc = varve_scan_open(t->table, &(struct varve_query){.as_of = audit->time}, &scan, err);
    if (rc < 0) return rc;
    uint64_t sum = 0;
    audit->digest = 0;
    for (struct varve_cell cell; (rc = varve_scan_next(scan, &cell, err)) == 1;) {
        uint64_t balance = 0;
        if ((rc = balance_of(t->db, &cell, &balance, err)) < 0) break;
        sum += balance;
        audit->digest = XXH64(&cell.committed, sizeof cell.committed, audit->digest + balance);
    }
    varve_scan_close(scan);
    if (rc < 0 || sum == (uint64_t)ACCOUNTS * OPENING_BALANCE) return rc;
    return vv_fail(err, -EDOM, "the sum as of %" PRId64 " is %" PRIu64, audit->time, sum);
}

static int audit_again(struct store_rig *t, const struct audit *first, vv_error *err) {
    struct audit second = *first;
    if (run_audit(t, &second, err) < 0) return vv_error_code(err);
    if (second.digest == first->digest) return 0;
    return vv_fail(err, -EDOM, "the past at %" PRId64 " has changed", first->time);
}

static int audit_new_time(struct worker *w, struct audit *audit) {
    struct store_rig *const t = w->bank->rig;
    const bool is_now = rng_one_in(&w->rng, 2);
    varve_unpin(audit->pin);
    audit->pin = NULL;
    int rc = -ERANGE;
    do {
        audit->time = is_now ? varve_now(t->db) : varve_last_commit(t->db);
        rc = varve_pin(t->db, NULL, audit->time, &audit->pin, &w->err);
    } while (rc == -ERANGE && w->bank->forgets);
    if (rc == 0 && is_now) rc = varve_fix_past(t->db, audit->time, &w->err);
    return rc < 0 ? rc : run_audit(t, audit, &w->err);
}

static int run_reader(struct worker *w) {
    struct store_rig *const t = w->bank->rig;
    struct audit remembered[REMEMBERED_TIMES] = {0};
    int rc = 0;
    do {
        struct audit *const past = &RNG_PICK(&w->rng, remembered);
        if (past->time) rc = audit_again(t, past, &w->err);
        if (rc == 0 && (!past->time || rng_one_in(&w->rng, 4))) rc = audit_new_time(w, past);
        if (rc == 0) rc = run_audit(t, &(struct audit){.time = VARVE_PRESENT}, &w->err);
    } while (rc == 0 && w->bank->writers_left > 0);
    for (size_t i = 0; i < REMEMBERED_TIMES; i++) varve_unpin(remembered[i].pin);
    return rc;
}

static int run_caretaker(struct worker *w) {
    struct store_rig *const t = w->bank->rig;
    int rc = 0;
    while (rc == 0 && w->bank->writers_left > 0) {
        uint8_t row[4];
        const struct varve_column column = account_column(rng_below(&w->rng, 8) * 15, row);
        struct varve_status status;
        rc = rng_one_in(&w->rng, 2) ? varve_split(t->table, column.row, &w->err)
                                    : varve_compact(t->table, &w->err);
        if (rc == 0) rc = varve_status(t->db, &status, &w->err);
        usleep(20 * 1000);
    }
    return rc;
}

static int run_collector(struct worker *w) {
    int rc = 0;
    while (rc == 0 && w->bank->writers_left > 0) rc = varve_gc(w->bank->rig->db, NULL, &w->err);
    return rc;
}

static void *run_worker(void *argument) {
    struct worker *const w = argument;
    w->result = w->run(w);
    return NULL;
}

static void run_bank(struct store_rig *t, bool forgets) {
    struct rng rng = rng_for_test(1);
    t->work = EMBEDDED_THREADS;
    t->options.memstore_bytes = 32 * VV_KIB;
    t->options.region_bytes = 64 * VV_KIB;
    t->options.cache_bytes = 256 * VV_KIB;
    store_rig_reopen(t);
    for (uint32_t i = 0; i < ACCOUNTS; i++)
        put_balance(t->batch, t->table, i, OPENING_BALANCE, &rng);
    struct audit opening = {.time = store_rig_commit(t)};
    assert_ok(run_audit(t, &opening, &test_error));
    assert_ok(varve_split(t->table, slice_of("\0\0\0\x40", 4), &test_error));

    assert_ok(varve_snapshot_create(t->db, "opening", opening.time, NULL, &test_error));
    if (forgets) store_rig_retain(t, "all:0");

    struct bank bank = {t, WRITERS, forgets};
    int (*const keeper)(struct worker *) = forgets ? run_collector : run_caretaker;
    struct worker workers[WRITERS + READERS + 1];
    for (uint32_t i = 0; i < VV_COUNT(workers); i++) {
        workers[i] = (struct worker){.bank = &bank, .number = i, .rng = rng_fork(&rng)};
        workers[i].run = i < WRITERS ? run_writer : i == WRITERS ? keeper : run_reader;
        assert_ok(thread_start(&workers[i].thread, "worker", run_worker, &workers[i], &test_error));
    }
    for (size_t i = 0; i < VV_COUNT(workers); i++) pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < VV_COUNT(workers); i++)
        if (workers[i].result < 0) test_fail("worker %zu: %s", i, workers[i].err.msg);

    struct audit closing = {0};
    assert_ok(varve_snapshot_create(t->db, "closing", VARVE_PRESENT, &closing.time, &test_error));
    assert_ok(run_audit(t, &closing, &test_error));
    assert_int_not_equal(closing.digest, opening.digest);
    store_rig_reopen(t);
    assert_ok(audit_again(t, &opening, &test_error));
    assert_ok(audit_again(t, &closing, &test_error));
}

static void test_transfers_are_atomic_and_the_past_is_steady_under_threads(void **state) {
    run_bank(*state, false);
}

static void test_collection_beside_writers_takes_no_blob_that_is_shared_or_pinned(void **state) {
    struct store_rig *const t = *state;
    run_bank(t, true);
    assert_true(varve_readable_after(t->db, NULL, MEM_ENV_START_NS + VV_NS_PER_MS) >
                MEM_ENV_START_NS + VV_NS_PER_MS);
}

/* Waits longer each time, so that a busy machine makes the test slow and not fail. */
static void test_store_syncs_a_commit_by_itself(void **state) {
    struct store_rig *const t = *state;
    t->work = EMBEDDED_THREADS;
    store_rig_reopen(t);
    for (unsigned seconds = 2; count_cells(t->table, &(struct varve_query){0}) == 0; seconds *= 2) {
        assert_true(seconds <= 16);
        store_rig_put(t, "row", "left to the store");
        (void)sleep(seconds);
        store_rig_cut_power(t);
        store_rig_open(t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_transfers_are_atomic_and_the_past_is_steady_under_threads),
        STORE_TEST(test_collection_beside_writers_takes_no_blob_that_is_shared_or_pinned),
        STORE_TEST(test_store_syncs_a_commit_by_itself),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
