/* A store that is opened only for reading. */
#include "tests/table/store_rig.h"

static struct buf disk_image(struct env *env) {
    struct buf image = {0};
    for (size_t i = 0; mem_env_name(env, i); i++) {
        buf_put_sized(&image, slice_of_string(mem_env_name(env, i)));
        buf_put_sized(&image, buf_slice(mem_env_content(env, mem_env_name(env, i))));
    }
    return image;
}

static void test_read_only_store_recovers_in_memory_and_refuses_every_change(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("blob");
    const int64_t past = store_rig_put(t, "row", "old");
    assert_ok(varve_flush(t->db, &test_error));
    varve_put_blob(t->batch, t->table, &column, 1, slice_of_string("bytes"));
    store_rig_put(t, "row", "new");
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    struct buf before = disk_image(t->env);

    t->options.read_only = true;
    store_rig_open(t);
    assert_row_holds(t, "row", VARVE_PRESENT, "new");
    assert_ok(varve_fix_past(t->db, past, &test_error));
    assert_row_holds(t, "row", past, "old");
    varve_put(t->batch, t->table, &column, 2, SLICE_EMPTY);
    assert_fails_saying(varve_batch_commit(t->batch, NULL, &test_error), -EROFS, "reading");
    varve_put_blob(t->batch, t->table, &column, 2, slice_of_string("other"));
    assert_fails(varve_batch_commit(t->batch, NULL, &test_error), -EROFS);
    assert_fails(varve_gc(t->db, NULL, &test_error), -EROFS);
    assert_fails(varve_split(t->table, column.row, &test_error), -EROFS);
    assert_fails(varve_snapshot_create(t->db, "s", past, NULL, &test_error), -EROFS);
    assert_fails(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error), -EROFS);
    store_rig_close(t);

    struct buf after = disk_image(t->env);
    assert_slice_equal(buf_slice(&after), buf_slice(&before));
    buf_free(&before);
    buf_free(&after);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_read_only_store_recovers_in_memory_and_refuses_every_change),
    };
    return RUN_TESTS(tests);
}
