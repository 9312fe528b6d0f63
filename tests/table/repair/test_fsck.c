/* Damages each file of a small store in turn, and checks and repairs it. */
#include <stdio.h>

#include "base/env/object.h"
#include "table/fsck.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    ROWS = 60,
    ROUNDS = 9,
    VALUE_BYTES = 900,
    ABSENT = -1,
};

/* Row N holds bytes made from N and the round in which it was last put. */
struct history {
    struct env *env;
    struct varve_options options;
    int64_t times[ROUNDS];
    int rounds[ROUNDS][ROWS];
};

struct key_text {
    char text[8];
};

static struct key_text key_of(int row) {
    struct key_text key;
    snprintf(key.text, sizeof key.text, "%03u", (unsigned)row % 1000);
    return key;
}

static void value_of(int row, int round, uint8_t out[VALUE_BYTES]) {
    rng_fill(&(struct rng){(uint64_t)row * ROUNDS + (uint64_t)round}, out, VALUE_BYTES);
}

static void write_round(struct store_rig *t, struct history *h, struct rng *rng, int round) {
    for (int row = 0; row < ROWS; row++) {
        const struct key_text key = key_of(row);
        const struct varve_column column = column_in(key.text);
        uint8_t value[VALUE_BYTES];
        value_of(row, round, value);
        int *const state = &h->rounds[round][row];
        *state = round > 0 ? h->rounds[round - 1][row] : ABSENT;
        if (rng_one_in(rng, 6)) {
            varve_delete_row(t->batch, t->table, column.row);
            *state = ABSENT;
        } else if (round == 0 || rng_one_in(rng, 3)) {
            (row % 3 ? varve_put : varve_put_blob)(t->batch, t->table, &column, VARVE_AUTO_VERSION,
                                                   slice_of(value, sizeof value));
            *state = round;
        }
    }
    mem_env_pass_time(t->env, VV_NS_PER_S);
    h->times[round] = store_rig_commit(t);
}

/* Has live, history and shared files, sealed and open packs, and a log. */
static void make_history(struct store_rig *t, struct history *h, struct rng *rng) {
    for (int round = 0; round < ROUNDS; round++) {
        write_round(t, h, rng, round);
        if (round < ROUNDS - 2) assert_ok(varve_flush(t->db, &test_error));
        if (round == 2 || round == 5)
            assert_ok(varve_split(t->table, slice_of_string(key_of(round * 8).text), &test_error));
        if (round == 3) store_rig_reopen(t);
        if (round == 4) assert_ok(varve_compact(t->table, &test_error));
    }
    assert_ok(varve_sync(t->db, &test_error));
    /* Tells the log that the rounds before were synced. */
    assert_ok(varve_fix_past(t->db, varve_now(t->db), &test_error));
    store_rig_cut_power(t);
    h->env = t->env;
    h->options = t->options;
}

struct findings {
    size_t count;
    bool has_lost_commits;
    bool is_lost[ROWS];
};

static int note(void *context, const struct finding *finding, vv_error *err) {
    (void)err;
    struct findings *found = context;
    const struct loss *const loss = finding->loss;
    found->count++;
    found->has_lost_commits |= loss && loss->kind == LOSS_COMMITS;
    for (int row = 0; loss && row < ROWS; row++) {
        const struct key_text key = key_of(row);
        found->is_lost[row] |= slice_compare(loss->first_row, slice_of_string(key.text)) <= 0 &&
                               slice_compare(slice_of_string(key.text), loss->last_row) <= 0;
    }
    return 0;
}

static size_t count_findings(const struct history *h, struct env *env) {
    struct findings found = {0};
    const struct reporter reporter = {note, &found};
    struct varve_options options = h->options;
    options.read_only = true;
    struct varve *db = NULL;
    if (embedded_open(env, &options, EMBEDDED_INLINE, &db, &test_error) < 0) {
        const struct repair_options dry = {options.secret, NULL, true, reporter, NULL};
        assert_ok(fsck_repair(env, &dry, &test_error));
        return found.count + 1;
    }
    assert_ok(fsck_check(db, &reporter, &test_error));
    assert_ok(varve_close(db, &test_error));
    return found.count;
}

/* Returns 1 if the row reads as it should, 0 if it reads otherwise, or an error. */
static int read_row(struct varve *db, int row, int64_t as_of, int round) {
    const struct key_text key = key_of(row);
    const struct varve_column column = column_in(key.text);
    struct varve_table *table = NULL;
    struct varve_cell *cell = NULL;
    assert_ok(varve_table_find(db, "t", &table, &test_error));
    int rc = varve_get(table, &column, as_of, &cell, &test_error);
    if (rc <= 0) return rc < 0 ? rc : round == ABSENT;
    uint8_t got[VALUE_BYTES];
    uint8_t wanted[VALUE_BYTES];
    value_of(row, round, wanted);
    if (cell->is_blob)
        rc = varve_blob_read(db, &cell->blob, 0, sizeof got, got, &test_error);
    else
        memcpy(got, cell->value.ptr, sizeof got);
    varve_cell_free(cell);
    return rc < 0 ? rc : round != ABSENT && memcmp(got, wanted, sizeof got) == 0;
}

static void assert_all_else_is_there(const struct history *h, struct env *env,
                                     const struct findings *found) {
    struct varve *db = NULL;
    assert_ok(embedded_open(env, &h->options, EMBEDDED_INLINE, &db, &test_error));
    /* The last two rounds are in the log. */
    for (int round = 0; round < (found->has_lost_commits ? ROUNDS - 2 : ROUNDS); round++) {
        const bool is_present = h->times[round] >= varve_last_commit(db);
        for (int row = 0; row < ROWS; row++) {
            const int rc = read_row(db, row, h->times[round], h->rounds[round][row]);
            if (rc != 1 && !(found->is_lost[row] && (rc == -EBADMSG || is_present)))
                test_fail("row %d of round %d gave %d: %s", row, round, rc, test_error.msg);
        }
    }
    assert_ok(varve_close(db, &test_error));
}

static struct findings repair(const struct history *h, struct env *env, struct env *replica) {
    struct findings found = {0};
    const struct repair_options options = {h->options.secret, replica, false, {note, &found}, NULL};
    assert_ok(fsck_repair(env, &options, &test_error));
    assert_int_equal(count_findings(h, env), 0);
    assert_all_else_is_there(h, env, &found);
    return found;
}

static bool has_lost_rows(const struct findings *found) {
    return memchr(found->is_lost, true, sizeof found->is_lost) != NULL;
}

static bool ends_with(const char *name, const char *end) {
    return strlen(name) >= strlen(end) && strcmp(name + strlen(name) - strlen(end), end) == 0;
}

enum harm {
    HARM_DELETE,
    HARM_HEADER,
    HARM_FLIP,
    HARM_TRUNCATE,
    HARMS,
};

static void do_harm(struct env *env, const char *name, enum harm harm, struct rng *rng) {
    struct buf *const bytes = mem_env_content(env, name);
    if (harm == HARM_DELETE)
        assert_ok(env->ops->remove(env, name, &test_error));
    else if (harm == HARM_TRUNCATE)
        bytes->len = rng_below(rng, bytes->len);
    else
        bytes->ptr[rng_below(rng, harm == HARM_HEADER ? HEADER_BYTES : bytes->len)] ^= 0x24;
}

static void harm_and_repair(const struct history *h, const char *name, enum harm harm,
                            bool has_replica, struct rng *rng) {
    struct env *const env = mem_env_clone(h->env);
    do_harm(env, name, harm, rng);
    const bool is_log = ends_with(name, ".log");
    const bool is_data = ends_with(name, ".cells") || ends_with(name, ".pack");
    /* An index can be missing, and a log's end looks torn, without anything being wrong. */
    if (!is_log && !(harm == HARM_DELETE && ends_with(name, ".index")) &&
        count_findings(h, env) == 0)
        test_fail("harm %d to %s went unnoticed", harm, name);
    if (!is_log || harm != HARM_TRUNCATE) {
        const struct findings found = repair(h, env, has_replica ? h->env : NULL);
        if (has_lost_rows(&found) && (!is_data || has_replica || harm == HARM_HEADER))
            test_fail("harm %d to %s cost rows", harm, name);
    }
    mem_env_free(env);
}

static void harm_every_file(struct store_rig *t, bool has_replica) {
    struct rng rng = rng_for_test(1);
    struct history h = {0};
    make_history(t, &h, &rng);
    store_rig_open(t); /* Indexes the last pack, as an open after a crash does. */
    store_rig_cut_power(t);
    assert_int_equal(count_findings(&h, h.env), 0);
    for (size_t i = 0; mem_env_name(h.env, i); i++)
        for (enum harm harm = 0; harm < HARMS; harm++)
            harm_and_repair(&h, mem_env_name(h.env, i), harm, has_replica, &rng);
}

static void test_repair_loses_only_what_it_reports(void **state) {
    harm_every_file(*state, false);
}

static void test_repair_from_a_replica_loses_nothing_also_when_encrypted(void **state) {
    store_rig_encrypt(*state, 2);
    harm_every_file(*state, true);
}

static void remove_all(struct env *env, const char *end) {
    for (size_t i = 0; mem_env_name(env, i);) {
        if (ends_with(mem_env_name(env, i), end))
            assert_ok(env->ops->remove(env, mem_env_name(env, i), &test_error));
        else
            i++;
    }
}

static void test_repair_needs_no_manifest_root_or_list_and_survives_power_cuts(void **state) {
    struct rng rng = rng_for_test(2);
    struct history h = {0};
    make_history(*state, &h, &rng);
    remove_all(h.env, ".region");
    remove_all(h.env, "logs");
    remove_all(h.env, "store");
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call += 1 + rng_below(&rng, 16)) {
        struct env *const env = mem_env_clone(h.env);
        mem_env_fail_call(env, call, MEM_FAULT_POWER_CUT);
        struct findings found = {0};
        (void)fsck_repair(env, &(struct repair_options){.reporter = {note, &found}}, &test_error);
        was_cut = mem_env_disarm(env);
        mem_env_reboot(env, MEM_LOSE_SOME);
        found = repair(&h, env, NULL);
        assert_false(has_lost_rows(&found) || found.has_lost_commits);
        mem_env_free(env);
    }
}

static const char *find_file(struct env *env, const char *end) {
    const char *found = NULL;
    for (size_t i = 0; mem_env_name(env, i); i++) {
        const char *const name = mem_env_name(env, i);
        if (ends_with(name, end) && strncmp(name, "aside.", strlen("aside.")) != 0) found = name;
    }
    assert_non_null(found);
    return found;
}

static int count_only(void *count, const struct finding *finding, vv_error *err) {
    (void)err;
    *(size_t *)count += finding->loss != NULL;
    return 0;
}

static void repair_rig(struct store_rig *t, struct env *replica) {
    const struct repair_options options = {.replica = replica,
                                           .reporter = {count_only, &(size_t){0}}};
    assert_ok(fsck_repair(t->env, &options, &test_error));
}

/* A merge compacts two shared files into one as old as the newer, whose cells it all repeats. Which
 * of those two a repair looks at first depends on their random ids. */
static void test_repair_keeps_a_file_that_only_repeats_the_one_that_it_replaced(void **state) {
    struct store_rig *const t = *state;
    for (uint64_t seed = 2; seed < 10; seed++) {
        store_rig_close(t);
        mem_env_free(t->env);
        t->env = mem_env_new(seed);
        store_rig_open(t);
        const struct varve_family family = {.name = "f", .ttl_ns = VV_NS_PER_HOUR};
        assert_ok(varve_table_alter(t->table, &family, 1, &test_error));
        store_rig_put(t, "a", "expires");
        assert_ok(varve_flush(t->db, &test_error));
        store_rig_put(t, "c", "expires, but is flushed as if alive");
        mem_env_pass_time(t->env, VV_NS_PER_DAY);
        store_rig_put(t, "b", "kept");
        store_rig_put(t, "z", "keeps the file shared");
        assert_ok(varve_flush(t->db, &test_error));
        assert_ok(varve_split(t->table, slice_of_string("x"), &test_error));
        assert_ok(varve_split(t->table, slice_of_string("m"), &test_error));
        assert_ok(varve_merge(t->table, slice_of_string("m"), &test_error));
        store_rig_close(t);
        remove_all(t->env, ".region");
        repair_rig(t, NULL);
        store_rig_open(t);
        assert_row_holds(t, "c", VARVE_PRESENT, NULL);
        assert_row_holds(t, "b", VARVE_PRESENT, "kept");
    }
}

static void assert_read_fails(struct store_rig *t, const char *row, int64_t as_of) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    assert_fails_saying(varve_get(t->table, &column, as_of, &cell, &test_error), -EBADMSG,
                        "lost to damage");
}

static void test_repair_makes_the_past_fail_from_a_lost_record_on_whenever_it_is_cut(void **state) {
    struct store_rig *const t = *state;
    const int64_t before = store_rig_put(t, "a", "older");
    store_rig_put(t, "a", "the lost one");
    const int64_t after = store_rig_put(t, "b", "kept");
    assert_ok(varve_sync(t->db, &test_error));
    assert_ok(varve_fix_past(t->db, varve_now(t->db), &test_error));
    store_rig_cut_power(t);
    const struct buf *const log = mem_env_content(t->env, find_file(t->env, ".log"));
    *(uint8_t *)memmem(log->ptr, log->len, "lost one", strlen("lost one")) ^= 1;
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);

    struct env *const damaged = t->env;
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call += 3) {
        t->env = mem_env_clone(damaged);
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        (void)fsck_repair(t->env, &(struct repair_options){.reporter = {count_only, &(size_t){0}}},
                          &test_error);
        was_cut = mem_env_disarm(t->env);
        mem_env_reboot(t->env, MEM_LOSE_SOME);
        repair_rig(t, NULL);
        store_rig_open(t);
        assert_ok(fsck_require_finished(t->db, &test_error));
        assert_row_holds(t, "a", before, "older");
        assert_read_fails(t, "a", after);
        assert_read_fails(t, "a", after + VV_NS_PER_MINUTE); /* Idle, but not yet repaired. */
        assert_row_holds(t, "b", VARVE_PRESENT, "kept");
        store_rig_close(t);
        mem_env_free(t->env);
    }
    t->env = damaged;
}

/* Damages every cell that starts with these bytes, and leaves the store closed. */
static void harm_cells(struct store_rig *t, const uint8_t *value) {
    assert_ok(varve_flush(t->db, &test_error));
    store_rig_close(t);
    for (size_t i = 0; mem_env_name(t->env, i); i++) {
        const struct buf *const file = mem_env_content(t->env, mem_env_name(t->env, i));
        for (uint8_t *found; (found = memmem(file->ptr, file->len, value, 32));) *found ^= 1;
    }
}

/* Puts bytes that do not compress, the same for the same seed, and returns them. */
static const uint8_t *put_noise(struct store_rig *t, const char *row, uint64_t seed, size_t size) {
    static uint8_t value[100 << 10];
    const struct varve_column column = column_in(row);
    rng_fill(&(struct rng){seed}, value, size);
    varve_put(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(value, size));
    store_rig_commit(t);
    return value;
}

static void test_lost_large_value_fails_only_the_reads_that_ask_for_it(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "current", "must not come back");
    assert_ok(varve_flush(t->db, &test_error));
    (void)put_noise(t, "current", 1, 100 << 10);
    const uint8_t *const value = put_noise(t, "replaced", 1, 100 << 10);
    const int64_t both = varve_last_commit(t->db);
    assert_ok(varve_flush(t->db, &test_error));
    const int64_t replaced = store_rig_put(t, "replaced", "sound");
    store_rig_put(t, "later", "");
    harm_cells(t, value);
    repair_rig(t, NULL);

    store_rig_open(t);
    for (int round = 0; round < 2; round++) {
        assert_row_holds(t, "replaced", replaced, "sound");
        assert_read_fails(t, "replaced", both);
        assert_read_fails(t, "current", VARVE_PRESENT);
        assert_int_equal(
            count_cells(t->table, &(struct varve_query){.as_of = both, .lengths_only = true}), 2);
        assert_ok(varve_compact(t->table, &test_error));
        (void)store_rig_gc(t);
        assert_store_is_clean(t->db);
    }
    const struct varve_column column = column_in("current");
    assert_ok(varve_set(t->table, &column, slice_of_string("mended"), &test_error));
    assert_row_holds(t, "current", VARVE_PRESENT, "mended");
}

static void test_reverse_scan_reads_the_rows_beyond_a_lost_block(void **state) {
    struct store_rig *const t = *state;
    const uint8_t *const value = put_noise(t, "a", 1, VALUE_BYTES);
    assert_ok(varve_table_alter(t->table, &(struct varve_family){.name = "g"}, 1, &test_error));
    const struct varve_column last = {.row = slice_of_string("z"), .family = 1};
    assert_ok(varve_set(t->table, &last, slice_of_string("sound"), &test_error));
    const struct varve_query query = {.reverse = true, .as_of = varve_last_commit(t->db)};
    varve_put(t->batch, t->table, &last, VARVE_AUTO_VERSION, slice_of_string("later"));
    store_rig_commit(t);
    harm_cells(t, value);
    repair_rig(t, NULL);

    store_rig_open(t);
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    assert_ok(varve_scan_open(t->table, &query, &scan, &test_error));
    assert_int_equal(varve_scan_next(scan, &cell, &test_error), 1);
    assert_true(slice_equal(cell.value, slice_of_string("sound")));
    assert_fails(varve_scan_next(scan, &cell, &test_error), -EBADMSG);
    varve_scan_close(scan);
}

static void test_replica_brings_back_a_blob_that_an_earlier_repair_gave_up(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(t, "a", 1, VALUE_BYTES);
    store_rig_close(t);
    struct env *const replica = mem_env_clone(t->env);
    mem_env_content(t->env, find_file(t->env, ".pack"))->ptr[VALUE_BYTES] ^= 1;
    repair_rig(t, NULL);
    repair_rig(t, replica);
    mem_env_free(replica);
    store_rig_open(t);
    assert_row_holds_blob(t, "a", VARVE_PRESENT, 1);
    assert_int_equal(fsck_known_losses(t->db)->losses.len, 0);
}

static void test_replica_brings_back_no_blob_that_has_been_collected(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(t, "a", 1, VALUE_BYTES);
    store_rig_put_blob(t, "b", 2, VALUE_BYTES);
    struct env *const replica = mem_env_clone(t->env);
    store_rig_put(t, "a", "in its place");
    assert_ok(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
    store_rig_close(t);
    struct buf *const pack = mem_env_content(t->env, find_file(t->env, ".pack"));
    const size_t size = pack->len;
    pack->ptr[size / 2] ^= 1;
    repair_rig(t, replica);
    assert_true(size < mem_env_content(replica, find_file(replica, ".pack"))->len);
    assert_int_equal(mem_env_content(t->env, find_file(t->env, ".pack"))->len, size);
    mem_env_free(replica);
    store_rig_open(t);
    assert_row_holds_blob(t, "b", VARVE_PRESENT, 2);
}

static int admit(struct store_rig *t, struct env *replica, const char *secret) {
    const struct repair_options options = {slice_of_string(secret), replica,
                                           .reporter = {count_only, &(size_t){0}}};
    return fsck_admit_replica(t->env, &options, &test_error);
}

static void test_only_its_own_replica_brings_back_the_keys(void **state) {
    struct store_rig *const t = *state;
    store_rig_encrypt(t, 2);
    struct env *const stranger = mem_env_clone(t->env);
    store_rig_encrypt(t, 3);
    store_rig_put(t, "a", "kept");
    store_rig_close(t);
    struct env *const replica = mem_env_clone(t->env);
    remove_all(t->env, "1.key");
    mem_env_content(t->env, find_file(t->env, "2.key"))->ptr[HEADER_BYTES] ^= 1;
    assert_fails_saying(embedded_open(t->env, &t->options, EMBEDDED_INLINE, &t->db, &test_error),
                        -EBADMSG, "only a replica");
    assert_fails_saying(admit(t, stranger, "secret"), -EINVAL, "another store");
    assert_fails_saying(admit(t, replica, "guess"), -EKEYREJECTED, "wrong");
    assert_ok(admit(t, replica, "secret"));
    store_rig_open(t);
    assert_row_holds(t, "a", VARVE_PRESENT, "kept");
    mem_env_free(stranger);
    mem_env_free(replica);
}

static void test_check_sees_damage_to_the_log_of_an_open_store(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "a", "synced");
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_put(t, "b", "not yet");
    struct findings found = {0};
    assert_ok(fsck_check(t->db, &(struct reporter){note, &found}, &test_error));
    assert_int_equal(found.count, 0);
    const struct buf *const log = mem_env_content(t->env, find_file(t->env, ".log"));
    *(uint8_t *)memmem(log->ptr, log->len, "synced", strlen("synced")) ^= 1;
    assert_ok(fsck_check(t->db, &(struct reporter){note, &found}, &test_error));
    assert_int_equal(found.count, 1);
}

static void test_check_sees_damage_to_a_pack_that_the_store_has_open(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(t, "a", 1, VALUE_BYTES);
    mem_env_content(t->env, find_file(t->env, ".pack"))->ptr[HEADER_BYTES - 1] ^= 1;
    size_t losses = 0;
    assert_ok(fsck_check(t->db, &(struct reporter){count_only, &losses}, &test_error));
    assert_int_equal(losses, 1);
}

static void test_check_goes_on_after_the_disk_fails_a_read(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(t, "a", 1, VALUE_BYTES);
    bool has_struck = true;
    size_t reported = 0;
    for (uint64_t call = 2; has_struck; call++) { /* The first lists the files. */
        struct findings found = {0};
        store_rig_reopen(t);
        mem_env_fail_call(t->env, call, MEM_FAULT_EIO);
        const int rc = fsck_check(t->db, &(struct reporter){note, &found}, &test_error);
        has_struck = mem_env_disarm(t->env);
        assert_ok(rc);
        reported += found.count;
    }
    assert_true(reported > 0);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_repair_loses_only_what_it_reports),
        STORE_TEST(test_repair_from_a_replica_loses_nothing_also_when_encrypted),
        STORE_TEST(test_repair_needs_no_manifest_root_or_list_and_survives_power_cuts),
        STORE_TEST(test_repair_keeps_a_file_that_only_repeats_the_one_that_it_replaced),
        STORE_TEST(test_repair_makes_the_past_fail_from_a_lost_record_on_whenever_it_is_cut),
        STORE_TEST(test_lost_large_value_fails_only_the_reads_that_ask_for_it),
        STORE_TEST(test_reverse_scan_reads_the_rows_beyond_a_lost_block),
        STORE_TEST(test_replica_brings_back_a_blob_that_an_earlier_repair_gave_up),
        STORE_TEST(test_replica_brings_back_no_blob_that_has_been_collected),
        STORE_TEST(test_only_its_own_replica_brings_back_the_keys),
        STORE_TEST(test_check_sees_damage_to_the_log_of_an_open_store),
        STORE_TEST(test_check_sees_damage_to_a_pack_that_the_store_has_open),
        STORE_TEST(test_check_goes_on_after_the_disk_fails_a_read),
    };
    return RUN_TESTS(tests);
}
