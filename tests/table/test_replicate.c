/* Making and updating replicas. */
#include "region/catalog/root.h"
#include "region/catalog/table_handle.h"
#include "region/catalog/tree_rules.h"
#include "table/fsck.h"
#include "table/replicate.h"
#include "table/system_tables.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    ROWS = 12,
    BLOB_BYTES = 3000,
};

static const struct replica_options carefully = {0};
static const struct replica_options overwriting = {.overwrites = true};

static int copy(struct store_rig *t, struct env *to, struct copy_result *result) {
    return copy_store(t->db, to, &carefully, result, &test_error);
}

/* Every row gets a blob of its own, made from the round. */
static int64_t write_round(struct store_rig *t, uint64_t round) {
    for (uint8_t row = 1; row <= (uint8_t)ROWS; row++) {
        uint8_t bytes[BLOB_BYTES];
        rng_fill(&(struct rng){round * ROWS + row}, bytes, sizeof bytes);
        const struct varve_column column = {.row = slice_of(&row, 1)};
        varve_put_blob(t->batch, t->table, &column, (int64_t)round, slice_of(bytes, sizeof bytes));
    }
    mem_env_pass_time(t->env, VV_NS_PER_S);
    return store_rig_commit(t);
}

/* Checks that all rows are whole and of one round, and returns that. */
static uint64_t round_of(struct varve *db, int64_t as_of) {
    struct varve_table *table = NULL;
    uint64_t round = 0;
    assert_ok(varve_table_find(db, "t", &table, &test_error));
    for (uint8_t row = 1; row <= (uint8_t)ROWS; row++) {
        const struct varve_column column = {.row = slice_of(&row, 1)};
        struct varve_cell *cell = NULL;
        assert_int_equal(assert_ok(varve_get(table, &column, as_of, &cell, &test_error)), 1);
        if (row == 1) round = (uint64_t)cell->version;
        uint8_t got[BLOB_BYTES];
        uint8_t wanted[BLOB_BYTES];
        rng_fill(&(struct rng){round * ROWS + row}, wanted, sizeof wanted);
        assert_ok(varve_blob_read(db, &cell->blob, 0, sizeof got, got, &test_error));
        assert_memory_equal(got, wanted, sizeof got);
        varve_cell_free(cell);
    }
    return round;
}

static int refuse_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context;
    return vv_fail(err, -EBADMSG, "%s: %s", finding->file, finding->message);
}

static uint64_t round_in(const struct store_rig *t, struct env *replica, int64_t as_of) {
    struct varve *db = NULL;
    const struct varve_options options = {.secret = t->options.secret};
    assert_ok(embedded_open(replica, &options, EMBEDDED_INLINE, &db, &test_error));
    assert_ok(fsck_check(db, &(struct reporter){refuse_finding, NULL}, &test_error));
    const uint64_t round = round_of(db, as_of);
    assert_ok(varve_close(db, &test_error));
    return round;
}

static size_t stored_bytes(struct env *env) {
    size_t bytes = 0;
    for (size_t i = 0; mem_env_name(env, i); i++)
        bytes += mem_env_content(env, mem_env_name(env, i))->len;
    return bytes;
}

static void forget_history(struct store_rig *t) {
    assert_ok(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
}

static void test_encrypted_replica_has_the_history_and_takes_only_what_is_new(void **state) {
    struct store_rig *const t = *state;
    store_rig_encrypt(t, 2);
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    const int64_t first = write_round(t, 1);
    for (uint64_t round = 2; round <= 9; round++) {
        const int64_t time = write_round(t, round);
        assert_ok(copy(t, replica, &result));
        assert_int_equal(result.time, time);
        assert_true(round == 2 || result.bytes < ROWS * BLOB_BYTES * 3 / 2);
        assert_int_equal(round_in(t, replica, VARVE_PRESENT), round);
    }
    assert_int_equal(round_in(t, replica, first), 1);
    assert_ok(copy(t, replica, &result));
    assert_int_equal(result.bytes, 0);

    forget_history(t);
    assert_ok(copy(t, replica, &result));
    assert_true(stored_bytes(replica) < stored_bytes(t->env) * 11 / 10);
    assert_int_equal(round_in(t, replica, VARVE_PRESENT), 9);
    object_remove(t->env, OBJECT_KEY, 1);
    assert_fails_saying(copy(t, replica, &result), -EBADMSG, ".key");
    mem_env_free(replica);
}

static void sweep_update(struct store_rig *t, struct env *replica, uint64_t had, uint64_t round) {
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call++) {
        struct env *const env = mem_env_clone(replica);
        struct copy_result result;
        mem_env_fail_call(env, call, MEM_FAULT_POWER_CUT);
        const int rc = copy(t, env, &result);
        was_cut = mem_env_disarm(env);
        mem_env_reboot(env, MEM_LOSE_SOME);
        if (had > 0) {
            struct env *const look = mem_env_clone(env);
            const uint64_t found = round_in(t, look, VARVE_PRESENT);
            assert_true(found == round || (found == had && rc < 0));
            mem_env_free(look);
        }
        assert_ok(copy(t, env, &result));
        assert_int_equal(round_in(t, env, VARVE_PRESENT), round);
        mem_env_free(env);
    }
    assert_ok(copy(t, replica, &(struct copy_result){0}));
}

static void test_power_cut_at_any_call_leaves_the_last_good_replica(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    write_round(t, 1);
    sweep_update(t, replica, 0, 1);
    write_round(t, 2); /* The pack grows. */
    sweep_update(t, replica, 1, 2);
    write_round(t, 3); /* It grows, and loses all that the replica has of it. */
    forget_history(t);
    sweep_update(t, replica, 2, 3);
    mem_env_free(replica);
}

static void test_interrupted_update_of_a_policy_is_not_taken_for_the_replicas_own(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, replica, &result));
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call++) {
        struct varve_policy policy = {.all_ns = (int64_t)call * VV_NS_PER_DAY};
        assert_ok(varve_retention_set(t->db, NULL, &policy, &test_error));
        mem_env_fail_call(replica, call, MEM_FAULT_POWER_CUT);
        (void)copy(t, replica, &result);
        was_cut = mem_env_disarm(replica);
        mem_env_reboot(replica, MEM_LOSE_SOME);
        policy.hourly_ns = VARVE_FOREVER;
        assert_ok(varve_retention_set(t->db, NULL, &policy, &test_error));
        assert_ok(copy(t, replica, &result));
    }
    mem_env_free(replica);
}

static void change_secret(struct store_rig *t, const char *secret) {
    t->options.secret = slice_of_string(secret);
    assert_ok(varve_change_secret(t->db, t->options.secret, &test_error));
}

static void test_passphrase_follows_the_original_unless_the_replica_has_its_own(void **state) {
    struct store_rig *const t = *state;
    store_rig_encrypt(t, 2);
    struct store_rig replica = {.env = mem_env_new(3), .options = t->options, .work = t->work};
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, replica.env, &result));
    change_secret(t, "the original's");
    assert_ok(copy(t, replica.env, &result));

    replica.options.secret = t->options.secret;
    store_rig_open(&replica);
    change_secret(&replica, "the replica's");
    store_rig_close(&replica);
    assert_fails_saying(copy(t, replica.env, &result), -EEXIST, "passphrase");
    assert_ok(copy_store(t->db, replica.env, &overwriting, &result, &test_error));
    assert_int_equal(round_in(t, replica.env, VARVE_PRESENT), 1);
    mem_env_free(replica.env);
}

static void test_copy_refuses_what_it_would_destroy(void **state) {
    struct store_rig *const t = *state;
    struct copy_result result;
    struct store_rig other = {.env = mem_env_new(3), .options = t->options, .work = t->work};
    mem_env_pass_time(other.env, VV_NS_PER_HOUR);
    store_rig_open(&other);
    store_rig_close(&other);
    assert_fails_saying(copy_store(t->db, other.env, &overwriting, &result, &test_error),
                        -ENOTEMPTY, "not a replica");
    mem_env_free(other.env);

    other.env = mem_env_new(4);
    write_round(t, 1);
    assert_ok(copy(t, other.env, &result));
    store_rig_open(&other);
    store_rig_close(t);
    assert_fails_saying(copy(&other, t->env, &result), -ENOTEMPTY, "not a replica");
    store_rig_open(t);
    write_round(&other, 2);
    store_rig_close(&other);
    write_round(t, 3);
    assert_fails_saying(copy(t, other.env, &result), -EEXIST, "changes");
    assert_int_equal(round_in(t, other.env, VARVE_PRESENT), 2);
    assert_ok(copy_store(t->db, other.env, &overwriting, &result, &test_error));
    assert_int_equal(round_in(t, other.env, VARVE_PRESENT), 3);
    mem_env_free(other.env);
}

static void test_older_replica_that_has_gone_on_does_not_replace_a_newer_one(void **state) {
    struct store_rig *const t = *state;
    struct copy_result result;
    struct store_rig older = {.env = mem_env_new(3), .options = t->options, .work = t->work};
    struct env *const newer = mem_env_new(4);
    write_round(t, 1);
    assert_ok(copy(t, older.env, &result));
    write_round(t, 2);
    assert_ok(copy(t, newer, &result));
    mem_env_pass_time(older.env, VV_NS_PER_HOUR);
    store_rig_open(&older);
    write_round(&older, 3);
    assert_fails_saying(copy(&older, newer, &result), -EEXIST, "changes");
    mem_env_pass_time(older.env, VV_NS_PER_HOUR);
    forget_history(&older); /* Now its seconds of changes no longer tell. */
    assert_fails_saying(copy(&older, newer, &result), -EEXIST, "changes");
    assert_int_equal(round_in(t, newer, VARVE_PRESENT), 2);
    assert_ok(copy_store(older.db, newer, &overwriting, &result, &test_error));

    /* That the original has thinned the replica's last change away is no fork. */
    for (uint64_t round = 4; round <= 6; round++) write_round(&older, round);
    mem_env_pass_time(older.env, VV_NS_PER_HOUR);
    forget_history(&older);
    assert_ok(copy(&older, newer, &result));
    assert_int_equal(round_in(t, newer, VARVE_PRESENT), 6);
    store_rig_close(&older);
    mem_env_free(older.env);
    mem_env_free(newer);
}

static void test_restored_backup_does_not_replace_a_replica_after_thinning(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    write_round(t, 1);
    store_rig_close(t);
    struct store_rig restored = {
        .env = mem_env_clone(t->env), .options = t->options, .work = t->work};
    store_rig_open(t);
    for (uint64_t round = 2; round <= 3; round++) {
        mem_env_pass_time(t->env, VV_NS_PER_DAY);
        write_round(t, round);
    }
    assert_ok(copy(t, replica, &result));

    /* It goes on within the hour of the replica's last change, so thinning hides that one. */
    mem_env_pass_time(restored.env, 2 * VV_NS_PER_DAY + 10 * VV_NS_PER_S);
    store_rig_open(&restored);
    write_round(&restored, 4);
    mem_env_pass_time(restored.env, 3 * VV_NS_PER_DAY);
    write_round(&restored, 5);
    assert_ok(varve_gc(restored.db, NULL, &test_error));
    assert_fails_saying(copy(&restored, replica, &result), -EEXIST, "changes");
    assert_int_equal(round_in(t, replica, VARVE_PRESENT), 3);
    store_rig_close(&restored);
    mem_env_free(restored.env);
    mem_env_free(replica);
}

static void test_replica_that_thinning_has_left_far_behind_is_no_fork(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    struct rng rng = {1};
    const uint32_t pauses_s[] = {60, 3 * 3600, 10 * 86400};
    for (uint64_t round = 1; round <= 300; round++) {
        const uint32_t most_s = pauses_s[rng_below(&rng, VV_COUNT(pauses_s))];
        mem_env_pass_time(t->env, rng_below(&rng, most_s) * VV_NS_PER_S);
        write_round(t, round);
        if (round % 3 == 0) assert_ok(varve_gc(t->db, NULL, &test_error));
        if (rng_below(&rng, 12) == 0) assert_ok(copy(t, replica, &result));
    }
    mem_env_free(replica);
}

/* The snapshot outlasts later times that the new policy would have kept. */
static void test_policy_that_was_shorter_for_a_while_makes_no_fork(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    assert_ok(varve_snapshot_create(t->db, "first", write_round(t, 1), NULL, &test_error));
    for (uint64_t round = 2; round <= 9; round++) {
        mem_env_pass_time(t->env, 40 * VV_NS_PER_MINUTE);
        write_round(t, round);
        if (round == 2) assert_ok(copy(t, replica, &result));
        if (round > 2) forget_history(t);
    }
    store_rig_retain(t, "all:1h+hourly:2d");
    assert_ok(copy(t, replica, &result));
    assert_int_equal(round_in(t, replica, VARVE_PRESENT), 9);
    mem_env_free(replica);
}

static void test_update_replaces_what_the_replica_has_lost_or_has_cut_short(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, replica, &result));
    for (size_t i = 0; mem_env_name(t->env, i); i++) {
        const char *const name = mem_env_name(t->env, i);
        struct env_file *file = NULL;
        if ((!strstr(name, ".cells") && !strstr(name, ".pack")) ||
            replica->ops->open(replica, name, &file, &(uint64_t){0}, &test_error) < 0)
            continue;
        replica->ops->close(file);
        mem_env_content(replica, name)->len /= 2;
        assert_ok(copy(t, replica, &result));
        assert_int_equal(round_in(t, replica, VARVE_PRESENT), 1);
        assert_ok(replica->ops->remove(replica, name, &test_error));
        assert_ok(copy(t, replica, &result));
        assert_int_equal(round_in(t, replica, VARVE_PRESENT), 1);
    }
    assert_true(result.bytes > 0);
    mem_env_free(replica);
}

static int ignore_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context, (void)finding, (void)err;
    return 0;
}

static void test_replica_is_still_one_after_a_repair_has_made_a_new_root(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    write_round(t, 1);
    write_round(t, 2);
    forget_history(t);
    assert_ok(copy(t, replica, &result));
    store_rig_close(t);
    object_remove(t->env, OBJECT_ROOT, 0);
    const struct repair_options options = {.reporter.visit = ignore_finding};
    assert_ok(fsck_repair(t->env, &options, &test_error));
    store_rig_open(t);
    write_round(t, 3);
    assert_ok(copy(t, replica, &result));
    assert_int_equal(round_in(t, replica, VARVE_PRESENT), 3);
    mem_env_free(replica);
}

/* Release 0.1.0 would take such losses for damage, and its repair would drop them. */
static void test_replica_has_the_feature_flag_before_the_losses_that_need_it(void **state) {
    struct store_rig *const t = *state;
    struct env *const older = mem_env_new(3);
    struct copy_result result;
    store_rig_put(t, "a", "the lost one");
    assert_ok(copy(t, older, &result));
    store_rig_close(t);
    for (size_t i = 0; mem_env_name(t->env, i); i++) {
        const struct buf *const file = mem_env_content(t->env, mem_env_name(t->env, i));
        uint8_t *const found = memmem(file->ptr, file->len, "lost one", strlen("lost one"));
        if (found) *found ^= 1;
    }
    const struct repair_options options = {.reporter.visit = ignore_finding};
    assert_ok(fsck_repair(t->env, &options, &test_error));
    store_rig_open(t);

    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call++) {
        struct env *const replica = mem_env_clone(older);
        mem_env_fail_call(replica, call, MEM_FAULT_POWER_CUT);
        (void)copy_store(t->db, replica, &(struct replica_options){.overwrites = true}, &result,
                         &test_error);
        was_cut = mem_env_disarm(replica);
        mem_env_reboot(replica, MEM_LOSE_SOME);
        struct root root;
        struct loss_records losses = {0};
        assert_int_equal(root_load(replica, &root, &test_error), 1);
        assert_ok(loss_records_load(replica, &losses, &test_error));
        assert_true(loss_records_have_blocks(&losses)
                        ? features_have(&root.features, FEATURE_EXACT_LOSSES)
                        : was_cut);
        loss_records_free(&losses);
        mem_env_free(replica);
    }
    mem_env_free(older);
}

static int give_directory_a_policy(void *table, struct rules *rules, int64_t now, vv_error *err) {
    (void)now, (void)err;
    assert_true(tree_rules_begin(rules, ((const struct varve_table *)table)->id));
    assert_true(tree_rules_put(rules, 1, &(struct varve_retention){0}, &(time_list){0}));
    return 1;
}

/* The same goes for these rules. */
static void test_replica_has_the_feature_flag_before_the_rules_that_need_it(void **state) {
    struct store_rig *const t = *state;
    struct env *const older = mem_env_new(3);
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, older, &result));
    assert_ok(system_edit_tree_rules(t->db, give_directory_a_policy, t->table, &test_error));

    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call++) {
        struct env *const replica = mem_env_clone(older);
        mem_env_fail_call(replica, call, MEM_FAULT_POWER_CUT);
        (void)copy(t, replica, &result);
        was_cut = mem_env_disarm(replica);
        mem_env_reboot(replica, MEM_LOSE_SOME);
        struct root root;
        struct rules *rules = NULL;
        assert_int_equal(root_load(replica, &root, &test_error), 1);
        assert_ok(rules_load(replica, &rules, &test_error));
        assert_true(rules->tree_table ? features_have(&root.features, FEATURE_DIRECTORY_POLICIES)
                                      : was_cut);
        rules_release(rules);
        mem_env_free(replica);
    }
    mem_env_free(older);
}

static int forget_directory(void *context, struct rules *rules, int64_t now, vv_error *err) {
    (void)context, (void)now, (void)err;
    tree_rules_forget(rules, 1);
    return 1;
}

/* As a quota does before it thins. */
static int let_directory_inherit(void *table, struct rules *rules, int64_t now, vv_error *err) {
    (void)now, (void)err;
    assert_true(tree_rules_begin(rules, ((const struct varve_table *)table)->id));
    assert_true(tree_rules_put(rules, 2, NULL, &(time_list){0}));
    return 1;
}

static void edit_rules_in(struct store_rig *t, rules_editor *edit) {
    store_rig_open(t);
    assert_ok(system_edit_tree_rules(t->db, edit, t->table, &test_error));
    store_rig_close(t);
}

static void test_only_a_chosen_policy_of_a_directory_is_the_replicas_own(void **state) {
    struct store_rig *const t = *state;
    struct store_rig replica = {.env = mem_env_new(3), .options = t->options, .work = t->work};
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, replica.env, &result));
    edit_rules_in(&replica, let_directory_inherit);
    assert_ok(copy(t, replica.env, &result));
    edit_rules_in(&replica, give_directory_a_policy);
    assert_fails_saying(copy(t, replica.env, &result), -EEXIST, "policy");

    assert_ok(system_edit_tree_rules(t->db, give_directory_a_policy, t->table, &test_error));
    assert_ok(copy(t, replica.env, &result));
    edit_rules_in(&replica, forget_directory);
    assert_ok(copy(t, replica.env, &result));
    mem_env_free(replica.env);
}

static void test_damage_is_not_copied(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, replica, &result));
    write_round(t, 2);
    for (size_t i = 0; mem_env_name(t->env, i); i++) {
        struct buf *const bytes = mem_env_content(t->env, mem_env_name(t->env, i));
        if (strstr(mem_env_name(t->env, i), ".pack")) bytes->ptr[bytes->len - BLOB_BYTES] ^= 1;
    }
    assert_fails_saying(copy(t, replica, &result), -EBADMSG, ".pack is damaged");
    assert_int_equal(round_in(t, replica, VARVE_PRESENT), 1);
    mem_env_free(replica);
}

static void remove_packs(struct env *env) {
    assert_ok(object_sweep(env, OBJECT_PACK, object_ids_have, &(object_ids){0}, &test_error));
}

static void test_a_pack_that_the_original_has_lost_stays_in_the_replica(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    struct env *const fresh = mem_env_new(4);
    struct copy_result result;
    write_round(t, 1);
    assert_ok(copy(t, replica, &result));
    store_rig_close(t);
    remove_packs(t->env);
    store_rig_open(t);
    assert_fails_saying(copy(t, replica, &result), -EBADMSG, ".pack is missing");
    assert_int_equal(round_in(t, replica, VARVE_PRESENT), 1);

    assert_fails_saying(copy(t, fresh, &result), -EBADMSG, ".pack is missing");
    struct varve *db = NULL;
    const struct varve_options options = {.mode = VARVE_OPEN_OR_CREATE};
    assert_fails_saying(embedded_open(fresh, &options, EMBEDDED_INLINE, &db, &test_error), -ENODATA,
                        "first copy did not finish");
    mem_env_free(fresh);
    mem_env_free(replica);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_encrypted_replica_has_the_history_and_takes_only_what_is_new),
        STORE_TEST(test_power_cut_at_any_call_leaves_the_last_good_replica),
        STORE_TEST(test_interrupted_update_of_a_policy_is_not_taken_for_the_replicas_own),
        STORE_TEST(test_passphrase_follows_the_original_unless_the_replica_has_its_own),
        STORE_TEST(test_copy_refuses_what_it_would_destroy),
        STORE_TEST(test_older_replica_that_has_gone_on_does_not_replace_a_newer_one),
        STORE_TEST(test_restored_backup_does_not_replace_a_replica_after_thinning),
        STORE_TEST(test_replica_that_thinning_has_left_far_behind_is_no_fork),
        STORE_TEST(test_policy_that_was_shorter_for_a_while_makes_no_fork),
        STORE_TEST(test_update_replaces_what_the_replica_has_lost_or_has_cut_short),
        STORE_TEST(test_replica_is_still_one_after_a_repair_has_made_a_new_root),
        STORE_TEST(test_replica_has_the_feature_flag_before_the_losses_that_need_it),
        STORE_TEST(test_replica_has_the_feature_flag_before_the_rules_that_need_it),
        STORE_TEST(test_only_a_chosen_policy_of_a_directory_is_the_replicas_own),
        STORE_TEST(test_damage_is_not_copied),
        STORE_TEST(test_a_pack_that_the_original_has_lost_stays_in_the_replica),
    };
    return RUN_TESTS(tests);
}
