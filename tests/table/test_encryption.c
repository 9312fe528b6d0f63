/* Encrypted stores, through the table API. */
#include <xxhash.h>

#include "base/env/object.h"
#include "tests/table/store_rig.h"

#define MARKER "only-for-its-owner"
#define PASSPHRASE "correct horse"

enum {
    QUICK_COST = 4,
    BLOB_BYTES = 5000,
};

static int setup(void **state) {
    store_rig_setup(state);
    struct store_rig *const t = *state;
    store_rig_close(t);
    mem_env_free(t->env);
    t->env = mem_env_new(2);
    t->options.secret = slice_of_string(PASSPHRASE);
    t->options.secret_cost = QUICK_COST;
    t->options.compress_level = VARVE_NO_COMPRESSION;
    store_rig_open(t);
    return 0;
}

#define ENCRYPTED_TEST(test) cmocka_unit_test_setup_teardown(test, setup, store_rig_teardown)

static int try_secret(struct store_rig *t, const char *secret) {
    struct varve *db = NULL;
    const struct varve_options options = {.secret = slice_of_string(secret)};
    const int rc = embedded_open(t->env, &options, EMBEDDED_INLINE, &db, &test_error);
    if (rc == 0) assert_ok(varve_close(db, &test_error));
    return rc;
}

static struct varve_blob put_blob(struct store_rig *t, const char *row, vv_slice bytes) {
    const struct varve_column column = column_in(row);
    varve_put_blob(t->batch, t->table, &column, 1, bytes);
    store_rig_commit(t);
    struct varve_cell *cell = NULL;
    assert_int_equal(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error), 1);
    const struct varve_blob blob = cell->blob;
    varve_cell_free(cell);
    return blob;
}

static bool is_on_disk(struct env *env, vv_slice bytes) {
    for (size_t i = 0; mem_env_name(env, i); i++) {
        const struct buf *const content = mem_env_content(env, mem_env_name(env, i));
        if (memmem(content->ptr, content->len, bytes.ptr, bytes.len)) return true;
    }
    return false;
}

static void put_marker_everywhere(struct store_rig *t) {
    const struct varve_family family = {.name = MARKER};
    struct varve_table *table = NULL;
    assert_ok(varve_table_create(t->db, &(struct varve_schema){MARKER, &family, 1, false}, &table,
                                 &test_error));
    store_rig_put(t, MARKER, MARKER);
    (void)put_blob(t, "blob", slice_of_string(MARKER));
    assert_ok(varve_snapshot_create(t->db, MARKER, VARVE_PRESENT, NULL, &test_error));
    assert_ok(varve_split(t->table, slice_of_string(MARKER), &test_error));
}

static void assert_marker_shows(struct store_rig *t, bool shows) {
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(MARKER, strlen(MARKER)));
    put_marker_everywhere(t);
    for (int flushes = 0; flushes < 2; flushes++) {
        assert_int_equal(is_on_disk(t->env, slice_of_string(MARKER)), shows);
        assert_int_equal(is_on_disk(t->env, slice_of(&hash, sizeof hash)), shows);
        assert_ok(varve_flush(t->db, &test_error));
    }
}

static void test_plain_store_shows_what_the_next_test_looks_for(void **state) {
    assert_marker_shows(*state, true);
}

static void test_no_name_key_content_or_hash_is_readable(void **state) {
    assert_marker_shows(*state, false);
    assert_true(store_rig_status(*state).is_encrypted);
}

static void test_log_and_blobs_come_back_after_a_power_cut_and_still_deduplicate(void **state) {
    struct store_rig *const t = *state;
    static const uint8_t bytes[BLOB_BYTES] = MARKER;
    store_rig_put(t, "row", "value");
    const struct varve_blob first = put_blob(t, "a", slice_of(bytes, sizeof bytes));
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_row_holds(t, "row", VARVE_PRESENT, "value");
    const struct varve_blob second = put_blob(t, "b", slice_of(bytes, sizeof bytes));
    assert_true(first.pack == second.pack && first.record == second.record);
    uint8_t read[BLOB_BYTES];
    assert_ok(varve_blob_read(t->db, &second, 0, sizeof read, read, &test_error));
    assert_memory_equal(read, bytes, sizeof bytes);
}

static void test_missing_or_wrong_secret_is_refused_by_name(void **state) {
    struct store_rig *const t = *state;
    store_rig_close(t);
    assert_fails_saying(try_secret(t, ""), -ENOKEY, "encrypted");
    assert_fails_saying(try_secret(t, "wrong horse"), -EKEYREJECTED, "wrong");
    assert_ok(try_secret(t, PASSPHRASE));
}

static void test_secret_for_a_plain_store_is_refused(void **state) {
    struct store_rig *const t = *state;
    assert_fails_saying(varve_change_secret(t->db, slice_of_string("x"), &test_error), -EINVAL,
                        "not encrypted");
    store_rig_close(t);
    assert_fails_saying(try_secret(t, PASSPHRASE), -EKEYREJECTED, "not an encrypted store");
}

static void test_one_secret_works_wherever_a_change_is_cut_short(void **state) {
    struct store_rig *const t = *state;
    const char *secrets[] = {PASSPHRASE, "another"};
    store_rig_put(t, "row", "value");
    assert_ok(varve_sync(t->db, &test_error));
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call++) {
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        const int rc = varve_change_secret(t->db, slice_of_string(secrets[1]), &test_error);
        was_cut = mem_env_disarm(t->env);
        store_rig_cut_power(t);
        const bool is_new = try_secret(t, secrets[1]) == 0;
        assert_true(is_new || rc < 0);
        const char *const working = secrets[is_new];
        secrets[1] = secrets[!is_new];
        secrets[0] = working;
        t->options.secret = slice_of_string(working);
        store_rig_open(t);
        assert_row_holds(t, "row", VARVE_PRESENT, "value");
        store_rig_close(t);
        assert_fails(try_secret(t, secrets[1]), -EKEYREJECTED);
        store_rig_open(t);
    }
}

static void test_either_key_file_is_enough_and_mends_the_other(void **state) {
    struct store_rig *const t = *state;
    store_rig_close(t);
    for (uint64_t id = 1; id <= 2; id++) {
        const struct object_name name = object_name(OBJECT_KEY, id);
        mem_env_content(t->env, name.text)->ptr[HEADER_BYTES + FRAME_HEAD_BYTES + 9] ^= 1;
        assert_ok(try_secret(t, PASSPHRASE));
    }
    for (uint64_t id = 1; id <= 2; id++) object_remove(t->env, OBJECT_KEY, id);
    assert_fails_saying(try_secret(t, ""), -ENOKEY, ".key files");
}

/* Checksums need no key, so whoever moves a frame can put them right. */
static void test_frame_that_was_moved_is_refused_though_its_checksums_hold(void **state) {
    (void)state;
    const struct cipher_key data_key = {{1}};
    const uint8_t salts[2][HEADER_SALT_BYTES] = {{1}, {2}};
    struct buf bytes = {0};
    struct frame_key keys[2];
    for (size_t i = 0; i < 2; i++)
        keys[i] = header_put(&bytes, &(struct header){"varve.pk", 7, &data_key, FORMAT_ORIGINAL},
                             salts[i]);
    const struct frame frame = {3, packed_as_is(slice_of_string(MARKER))};
    struct frame found;
    for (int move = 0; move < 3; move++) {
        /* Sealed for offset 100 of the first file, and checksummed for where it is put. */
        const struct frame_key *const host = &keys[move == 2];
        const uint64_t offset = move == 1 ? 200 : 100;
        struct frame_key forger = keys[0];
        forger.seed = host->seed + offset - 100;
        buf_clear(&bytes);
        frame_put(&bytes, &forger, 100, &frame);
        assert_int_equal(frame_size(host, offset, bytes.ptr), bytes.len);
        assert_int_equal(frame_check(host, offset, bytes.ptr, bytes.len, &found), move == 0);
    }
    buf_free(&bytes);
}

static void test_plain_file_cannot_pass_for_one_of_an_encrypted_store(void **state) {
    struct store_rig *const t = *state;
    store_rig_close(t);
    assert_ok(object_save(t->env, OBJECT_ROOT, 0, &(struct buf){0}, &test_error));
    assert_fails_saying(try_secret(t, PASSPHRASE), -EBADMSG, "not encrypted");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_plain_store_shows_what_the_next_test_looks_for),
        ENCRYPTED_TEST(test_no_name_key_content_or_hash_is_readable),
        ENCRYPTED_TEST(test_log_and_blobs_come_back_after_a_power_cut_and_still_deduplicate),
        ENCRYPTED_TEST(test_missing_or_wrong_secret_is_refused_by_name),
        STORE_TEST(test_secret_for_a_plain_store_is_refused),
        ENCRYPTED_TEST(test_one_secret_works_wherever_a_change_is_cut_short),
        ENCRYPTED_TEST(test_either_key_file_is_enough_and_mends_the_other),
        cmocka_unit_test(test_frame_that_was_moved_is_refused_though_its_checksums_hold),
        ENCRYPTED_TEST(test_plain_file_cannot_pass_for_one_of_an_encrypted_store),
    };
    return RUN_TESTS(tests);
}
