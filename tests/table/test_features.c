/* Feature flags: what this varve does with a store that a later one has added to. */
#include "region/catalog/root.h"
#include "table/fsck.h"
#include "table/replicate.h"
#include "tests/table/store_rig.h"

#define LATER "of-a-later-varve"

static struct root root_of(struct env *env) {
    struct root root;
    assert_int_equal(assert_ok(root_load(env, &root, &test_error)), 1);
    return root;
}

static uint32_t format_in_header(struct env *env) {
    return load_u32(mem_env_content(env, "store")->ptr + HEADER_MAGIC_BYTES);
}

/* Leaves the store closed. */
static void add_later_feature(struct store_rig *t, enum compatibility compatibility) {
    store_rig_put(t, "row", "value");
    store_rig_close(t);
    struct root root = root_of(t->env);
    root.features.flags[root.features.count++] = (struct feature_flag){LATER, compatibility};
    assert_ok(root_save(t->env, &root, &test_error));
}

static int try_to_open(struct store_rig *t, bool read_only) {
    return embedded_open(t->env, &(struct varve_options){.read_only = read_only}, EMBEDDED_INLINE,
                         &t->db, &test_error);
}

static int ignore_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context, (void)finding, (void)err;
    return 0;
}

static int repair(struct store_rig *t) {
    return fsck_repair(t->env, &(struct repair_options){.reporter.visit = ignore_finding},
                       &test_error);
}

static void assert_repair_is_refused(struct store_rig *t) {
    const uint64_t syncs = mem_env_sync_count(t->env);
    assert_fails_saying(repair(t), -EPROTONOSUPPORT, LATER);
    assert_int_equal(mem_env_sync_count(t->env), syncs);
}

static void test_store_that_uses_no_feature_stays_in_format_1(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "value");
    store_rig_gc(t);
    store_rig_close(t);
    assert_ok(repair(t));
    store_rig_open(t);
    assert_int_equal(store_rig_status(t).format, 1);
    assert_int_equal(format_in_header(t->env), 1);
}

static void test_unknown_compatible_feature_allows_writing_and_is_kept(void **state) {
    struct store_rig *const t = *state;
    add_later_feature(t, COMPATIBLE);
    assert_repair_is_refused(t);
    store_rig_open(t);
    assert_int_equal(store_rig_status(t).format, 2);
    store_rig_put(t, "row", "newer");
    store_rig_reopen(t);
    assert_row_holds(t, "row", VARVE_PRESENT, "newer");
    const struct root root = root_of(t->env);
    assert_int_equal(root.features.count, 1);
    assert_string_equal(root.features.flags[0].name, LATER);
    assert_int_equal(format_in_header(t->env), 2);
}

static void test_unknown_read_compatible_feature_allows_only_reading(void **state) {
    struct store_rig *const t = *state;
    add_later_feature(t, READ_COMPATIBLE);
    assert_repair_is_refused(t);
    assert_fails_saying(try_to_open(t, false), -EPROTONOSUPPORT, LATER);
    t->options.read_only = true;
    store_rig_open(t);
    assert_row_holds(t, "row", VARVE_PRESENT, "value");
}

static void test_unknown_incompatible_feature_is_refused_by_name(void **state) {
    struct store_rig *const t = *state;
    add_later_feature(t, INCOMPATIBLE);
    assert_repair_is_refused(t);
    assert_fails_saying(try_to_open(t, false), -EPROTONOSUPPORT, LATER);
    assert_fails_saying(try_to_open(t, true), -EPROTONOSUPPORT, LATER);
}

static void test_store_with_an_unknown_feature_is_not_copied(void **state) {
    struct store_rig *const t = *state;
    add_later_feature(t, COMPATIBLE);
    store_rig_open(t);
    struct env *const replica = mem_env_new(1);
    assert_fails_saying(copy_store(t->db, replica, &(struct replica_options){0},
                                   &(struct copy_result){0}, &test_error),
                        -EPROTONOSUPPORT, LATER);
    assert_null(mem_env_name(replica, 0));
    mem_env_free(replica);
}

static void test_repair_that_replaces_the_root_assumes_every_feature(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "value");
    store_rig_close(t);
    mem_env_content(t->env, "store")->len = 1;
    assert_ok(repair(t));
    /* But for the one that opening the store drops. */
    const struct features features = root_of(t->env).features;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
        assert_int_equal(features_have(&features, feature), feature != FEATURE_UNFINISHED_REWIND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_store_that_uses_no_feature_stays_in_format_1),
        STORE_TEST(test_unknown_compatible_feature_allows_writing_and_is_kept),
        STORE_TEST(test_unknown_read_compatible_feature_allows_only_reading),
        STORE_TEST(test_unknown_incompatible_feature_is_refused_by_name),
        STORE_TEST(test_store_with_an_unknown_feature_is_not_copied),
        STORE_TEST(test_repair_that_replaces_the_root_assumes_every_feature),
    };
    return RUN_TESTS(tests);
}
