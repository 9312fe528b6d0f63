/* Mixes all that makes, moves and removes deltas, and reads every kept version back. */
#include "tests/table/deltas/delta_rig.h"

enum {
    MOST_CHUNKS = 5,
    MOST_CALLS = 150, /* About as many as a collection makes. */
};

static const enum mem_fault faults[] = {MEM_FAULT_POWER_CUT, MEM_FAULT_POWER_CUT, MEM_FAULT_ENOSPC,
                                        MEM_FAULT_EIO};

static unsigned any_document(struct delta_rig *t) {
    return rng_below(&t->docs.rng, DOCUMENTS);
}

static void save(struct delta_rig *t, unsigned document) {
    struct rng *const rng = &t->docs.rng;
    mem_env_pass_time(t->store->env, rng_below(rng, 20) * VV_NS_PER_MINUTE);
    document_save(&t->docs, document, rng_below(rng, SAVE_BY_UNLINK + 1));
    if (rng_one_in(rng, 10)) delta_rig_snapshot(t, t->docs.versions.len - 1);
}

static void edit(struct delta_rig *t) {
    const unsigned document = any_document(t);
    for (uint32_t n = rng_one_in(&t->docs.rng, 30) ? 2 * DELTA_MAX_LEVEL : 2; n > 0; n--) {
        document_edit(&t->docs, document);
        save(t, document);
    }
}

/* A copy is deduplicated, perhaps against deltas, and the two then drift apart. */
static void replace(struct delta_rig *t) {
    const unsigned document = any_document(t);
    const unsigned other = any_document(t);
    if (other == document)
        document_fill(&t->docs, document,
                      rng_below(&t->docs.rng, (uint64_t)MOST_CHUNKS * DOCUMENT_CHUNK_BYTES));
    else
        buf_set(&t->docs.bodies[document], buf_slice(&t->docs.bodies[other]));
    save(t, document);
}

static void restore(struct delta_rig *t) {
    const size_t count = t->docs.versions.len;
    const size_t version = count - 1 - rng_below(&t->docs.rng, VV_MIN(count, 40));
    if (version_is_kept(t->docs.db, &t->docs.versions.at[version]))
        document_restore(&t->docs, version);
}

static void change_policy(struct delta_rig *t) {
    static const char *const policies[] = {"all:forever", "all:forever", "all:1d", "all:0",
                                           "all:1h+hourly:2d"};
    store_rig_retain(t->store, RNG_PICK(&t->docs.rng, policies));
}

static void arm(struct delta_rig *t, struct env *env) {
    struct rng *const rng = &t->docs.rng;
    assert_ok(varve_sync(t->docs.db, &test_error));
    if (rng_one_in(rng, 2))
        mem_env_fail_call(env,
                          rng_between(rng, 1, rng_one_in(rng, 2) ? MOST_CALLS : 8 * MOST_CALLS),
                          RNG_PICK(rng, faults));
}

/* Returns whether the call went undisturbed. */
static bool recover(struct delta_rig *t, int status) {
    if (!mem_env_disarm(t->store->env)) return assert_ok(status) == 0;
    delta_rig_cut_power(t, MEM_LOSE_SOME);
    (void)delta_rig_check(t);
    return false;
}

static void collect(struct delta_rig *t) {
    arm(t, t->store->env);
    if (!recover(t, varve_gc(t->docs.db, NULL, &test_error))) return;
    assert_present_is_whole(t);
    (void)delta_rig_check(t);
}

static void purge(struct delta_rig *t) {
    const uint64_t row =
        t->docs.last_row - rng_below(&t->docs.rng, VV_MIN(t->docs.last_row, (uint64_t)10));
    arm(t, t->store->env);
    if (!recover(t, document_erase(&t->docs, row))) assert_ok(document_erase(&t->docs, row));
    assert_secret_is_gone(t->store->env, row);
    (void)delta_rig_check(t);
}

static void replicate(struct delta_rig *t) {
    if (t->replicated > 0) arm(t, t->replica);
    const int status = delta_rig_replicate(t);
    const bool was_cut_short = mem_env_disarm(t->replica);
    if (!was_cut_short) assert_ok(status);
    mem_env_reboot(t->replica, MEM_LOSE_SOME);
    const size_t kept = delta_rig_check_replica(t);
    if (was_cut_short) return;
    assert_int_equal(kept, documents_check(&t->docs, t->docs.db, t->replicated));
    for (size_t i = 0; i < t->replicated; i++)
        if (t->docs.versions.at[i].is_erased)
            assert_secret_is_gone(t->replica, t->docs.versions.at[i].row);
}

static void run_steps(struct delta_rig *t, uint64_t count) {
    static void (*const steps[])(struct delta_rig * t) = {
        edit,    edit,    edit,    edit,  edit,      edit,      replace,       restore,
        restore, collect, collect, purge, replicate, replicate, change_policy, delta_rig_reopen};
    test_silence_log();
    for (unsigned i = 0; i < DOCUMENTS; i++) {
        document_fill(&t->docs, i, (size_t)MOST_CHUNKS * DOCUMENT_CHUNK_BYTES);
        save(t, i);
    }
    for (uint64_t i = 0; i < count; i++) RNG_PICK(&t->docs.rng, steps)(t);
    assert_true(delta_rig_check(t) > 0);
}

static void test_kept_history_reads_back_whatever_happens_to_its_bases(void **state) {
    run_steps(*state, test_setting("VARVE_STEPS", 400));
}

static void test_the_same_holds_in_an_encrypted_store_with_a_small_cache(void **state) {
    struct delta_rig *const t = *state;
    store_rig_close(t->store);
    mem_env_free(t->store->env);
    t->store->env = mem_env_new(3);
    t->store->options.secret = slice_of_string("secret");
    t->store->options.secret_cost = 2;
    t->store->options.cache_bytes = VV_MIB;
    t->docs.rng = rng_fork(&t->docs.rng);
    delta_rig_open(t);
    run_steps(t, test_setting("VARVE_STEPS", 400) / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DELTA_TEST(test_kept_history_reads_back_whatever_happens_to_its_bases),
        DELTA_TEST(test_the_same_holds_in_an_encrypted_store_with_a_small_cache),
    };
    return RUN_TESTS(tests);
}
