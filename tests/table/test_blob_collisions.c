/* Blobs that differ but have one hash. */
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    BLOB_BYTES = 8192,
    STRIPE_BYTES = 64,
};

struct pair {
    uint8_t first[BLOB_BYTES];
    uint8_t second[BLOB_BYTES];
};

/* XXH3 adds up the words of its stripes, and products that vanish if a word's low half is the
 * secret's. The high halves of two such words can then be traded against each other. */
static struct pair colliding_pair(size_t random_bytes) {
    uint8_t secret[XXH3_SECRET_DEFAULT_SIZE];
    XXH3_generateSecret_fromSeed(secret, 0);
    struct pair p = {0};
    struct rng rng = rng_for_test(1);
    rng_fill(&rng, p.first, random_bytes);
    memcpy(p.first, secret, 4);
    memcpy(p.first + STRIPE_BYTES, secret + 8, 4);
    p.first[4] = p.first[STRIPE_BYTES + 4] = 1;
    memcpy(p.second, p.first, BLOB_BYTES);
    p.second[4]++;
    p.second[STRIPE_BYTES + 4]--;
    assert_true(
        XXH128_isEqual(XXH3_128bits(p.first, BLOB_BYTES), XXH3_128bits(p.second, BLOB_BYTES)));
    return p;
}

static void put(struct store_rig *t, const char *row, const uint8_t *bytes) {
    const struct varve_column column = column_in(row);
    varve_put_blob(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(bytes, BLOB_BYTES));
}

static void assert_holds(struct store_rig *t, const char *row, const uint8_t *bytes) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    assert_int_equal(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error), 1);
    uint8_t read[BLOB_BYTES];
    assert_ok(varve_blob_read(t->db, &cell->blob, 0, sizeof read, read, &test_error));
    assert_memory_equal(read, bytes, sizeof read);
    varve_cell_free(cell);
}

static void assert_kept_apart(struct store_rig *t, struct pair p) {
    put(t, "first", p.first);
    put(t, "in the same batch", p.second);
    store_rig_commit(t);
    put(t, "in the next", p.second);
    store_rig_commit(t);
    put(t, "first again", p.first);
    store_rig_commit(t);
    (void)store_rig_gc(t);
    store_rig_reopen(t);
    assert_holds(t, "first", p.first);
    assert_holds(t, "in the same batch", p.second);
    assert_holds(t, "in the next", p.second);
    assert_holds(t, "first again", p.first);
    assert_store_is_clean(t->db);
}

static void test_compressed_blobs_with_one_hash_are_kept_apart(void **state) {
    assert_kept_apart(*state, colliding_pair(0));
}

static void test_incompressible_blobs_with_one_hash_are_kept_apart(void **state) {
    assert_kept_apart(*state, colliding_pair(BLOB_BYTES));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_compressed_blobs_with_one_hash_are_kept_apart),
        STORE_TEST(test_incompressible_blobs_with_one_hash_are_kept_apart),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
