/* An open store on an in-memory disk, with one table, for tests that are written out by hand. Any
 * failure fails the test. */
#pragma once

#include "table/embedded.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

struct store_rig {
    struct env *env;
    struct varve_options options;
    enum embedded_work work;
    struct varve *db;
    struct varve_table *table; /* "t", with one family, "f", that has every default. */
    struct varve_batch *batch;
};

int store_rig_setup(void **state);
int store_rig_teardown(void **state);

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, store_rig_setup, store_rig_teardown)

void store_rig_open(struct store_rig *t);
void store_rig_close(struct store_rig *t);
void store_rig_reopen(struct store_rig *t);
void store_rig_cut_power(struct store_rig *t); /* Loses all that it may, and leaves it closed. */

/* Replaces the store with an empty, encrypted one, in an env with that seed. */
void store_rig_encrypt(struct store_rig *t, uint64_t seed);

int64_t store_rig_commit(struct store_rig *t); /* Returns the commit time. */
struct varve_status store_rig_status(struct store_rig *t);

/* The column "q" of a row, in family 0. */
struct varve_column column_in(const char *row);

/* Commits one put to that column, and returns the commit time. */
int64_t store_rig_put(struct store_rig *t, const char *row, const char *value);

/* `value` is NULL if the column should have none. */
void assert_row_holds(struct store_rig *t, const char *row, int64_t as_of, const char *value);

/* Commits a blob of `size` bytes that do not compress, the same for the same seed. */
int64_t store_rig_put_blob(struct store_rig *t, const char *row, uint64_t seed, uint32_t size);
struct varve_blob assert_row_holds_blob(struct store_rig *t, const char *row, int64_t as_of,
                                        uint64_t seed);

void store_rig_retain(struct store_rig *t, const char *policy);
uint64_t store_rig_gc(struct store_rig *t); /* Returns the bytes freed. */
bool store_rig_can_read(struct store_rig *t, int64_t time);

/* The refusal has a code of one of the kinds that blame the caller, and names its cause. */
void assert_refused(int rc, const char *words);

void assert_store_is_clean(struct varve *db); /* By fsck_check. */

size_t count_cells(struct varve_table *table, const struct varve_query *query);
