/* What directories no longer keep is freed, and nothing else. */
#include <stdio.h>
#include <xxhash.h>

#include "base/cancel.h"
#include "fs/history/dir_policies.h"
#include "fs/history/discarded.h"
#include "fs/undo/expiry.h"
#include "fs/undo/purge_past.h"
#include "table/fsck.h"
#include "table/system_tables.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/undo_rig.h"
#include "tests/support/rng.h"

#define IGNORED "ignored"
#define SHORT_NS (10 * VV_NS_PER_MINUTE)

enum {
    EVERYTHING = EXPIRY_THINS_FIRST | EXPIRY_DROPS_INODES,
    BLOB_BYTES = 60000,
    MAX_FILE_BYTES = 150000,
};

/* Neighbouring seeds give the same bytes, shifted, which would be stored as deltas. */
static vv_slice blob_of(uint64_t seed) {
    return rig_noise(seed << 32, BLOB_BYTES);
}

static void mkdir_keeping(struct fs_rig *t, const char *path, int64_t all_ns) {
    rig_mkdir(t, path);
    assert_ok(dir_policy_set(rows_of(t), rig_id(t, path),
                             &(struct varve_retention){.all_ns = all_ns}, &test_error));
}

static int set_up(void **state) {
    fs_rig_setup(state);
    rig_retain(*state, "all:forever");
    return ignore_rule_add(rows_of(*state), IGNORED, &test_error);
}

static void collect(struct fs_rig *t, struct expiry *memory) {
    assert_ok(expiry_run(t->fs, memory, EVERYTHING, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
}

static void pass_time(struct fs_rig *t, int64_t ns) {
    mem_env_pass_time(t->env, ns);
    rig_chmod(t, "", 0755); /* The time of the last commit is always kept. */
}

static size_t count_stored_cells(struct fs_rig *t) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    size_t count = 0;
    assert_ok(varve_scan_open(rows_of(t)->table, &(struct varve_query){.kind = VARVE_SCAN_HISTORY},
                              &scan, &test_error));
    while (assert_ok(varve_scan_next(scan, &cell, &test_error))) count++;
    varve_scan_close(scan);
    return count;
}

/* ---- By hand ---- */

static void test_each_round_frees_what_has_expired_since_the_last(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    mkdir_keeping(t, "db", SHORT_NS);
    rig_save_bytes(t, "other", blob_of(100));
    rig_save(t, "other", "small");
    for (uint64_t i = 0; i < 8; i++) {
        rig_save_bytes(t, "db/f", blob_of(i));
        pass_time(t, SHORT_NS * 2 / 3);
        uint64_t estimate = 0;
        assert_ok(expiry_estimate(rows_of(t), NULL, &estimate, &test_error));
        assert_int_equal(estimate / BLOB_BYTES, i >= 2);
        collect(t, &memory);
        assert_int_equal(rig_blob_bytes(t) / BLOB_BYTES, i == 0 ? 2 : 3);
    }
    expiry_free(&memory);
    assert_open_is_clean(t);
}

static void test_content_goes_once_the_snapshot_that_held_it_has(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    mkdir_keeping(t, "db", 0);
    rig_save_bytes(t, "db/f", blob_of(1));
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    pass_time(t, SHORT_NS);
    rig_save(t, "db/f", "small");
    collect(t, &memory);
    assert_int_equal(rig_blob_bytes(t) / BLOB_BYTES, 1);
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
    collect(t, &memory);
    assert_int_equal(rig_blob_bytes(t) / BLOB_BYTES, 0);
    expiry_free(&memory);
}

static void test_round_that_goes_by_the_last_frees_what_was_evicted_since(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    int64_t replaced[3];
    rig_mkdir(t, "dir");
    rig_save_bytes(t, "dir/f", blob_of(100));
    for (uint64_t i = 0; i < VV_COUNT(replaced); i++) {
        rig_save_bytes(t, "dir/f", blob_of(i));
        replaced[i] = fs_rig_moment(t);
        pass_time(t, SHORT_NS);
    }
    for (uint64_t i = 0; i < VV_COUNT(replaced); i++) {
        assert_ok(dir_policy_evict(rows_of(t), rig_id(t, "dir"), replaced[i], &test_error));
        collect(t, &memory);
        assert_int_equal(rig_blob_bytes(t) / BLOB_BYTES, VV_COUNT(replaced) - i);
    }
    expiry_free(&memory);
}

static void test_small_gains_wait_until_they_are_worth_the_writing(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    const unsigned flags = EVERYTHING | EXPIRY_MAY_POSTPONE;
    uint8_t byte;
    rig_mkdir(t, IGNORED);
    rig_save(t, IGNORED "/small", "old");
    rig_save(t, IGNORED "/deleted", "old");
    const struct fs_ref old = {rig_id(t, IGNORED "/small"), fs_rig_moment(t)};
    const struct fs_ref deleted = {rig_id(t, IGNORED "/deleted"), old.as_of};
    rig_save(t, IGNORED "/small", "new");
    rig_remove(t, IGNORED "/deleted");
    for (int round = 0; round < 2; round++)
        assert_ok(expiry_run(t->fs, &memory, flags, &test_error));
    assert_int_equal(fs_read(t->fs, old, 0, 1, &byte), 1);
    assert_int_equal(rows_get_attr(rows_of(t), deleted, &(struct fs_attr){0}, &test_error), 1);

    for (uint64_t i = 0; i < 5; i++) rig_save_bytes(t, IGNORED "/large", blob_of(i));
    assert_ok(expiry_run(t->fs, &memory, flags, &test_error));
    assert_int_equal(fs_read(t->fs, old, 0, 1, &byte), -ENODATA);
    assert_int_equal(rows_get_attr(rows_of(t), deleted, &(struct fs_attr){0}, &test_error), 0);
    expiry_free(&memory);
}

static void install(struct fs_rig *t, int packages, uint64_t seed) {
    char path[TREE_DUMP_MAX_PATH];
    rig_mkdir(t, IGNORED "/scope");
    for (int i = 0; i < packages; i++) {
        rig_mkdir(t, IGNORED "/scope/staging");
        rig_save_bytes(t, IGNORED "/scope/staging/index", rig_noise(seed++, 5000));
        rig_set_xattr(t, IGNORED "/scope/staging/index", "user.a", "b");
        rig_link(t, IGNORED "/scope/staging/index", IGNORED "/scope/staging/link");
        (void)snprintf(path, sizeof path, IGNORED "/scope/%d", i);
        rig_move(t, IGNORED "/scope/staging", path);
    }
}

static void test_tree_that_lived_in_an_ignored_directory_leaves_no_cell(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    rig_mkdir(t, IGNORED);
    const size_t before = count_stored_cells(t);
    for (uint64_t round = 1; round <= 3; round++) {
        install(t, 20, 100 * round);
        if (round == 2) collect(t, &memory);
        rig_remove(t, IGNORED "/scope");
        collect(t, &memory);
        /* The ignored directory's own attributes have changed twice. */
        assert_true(count_stored_cells(t) <= before + 2 * round);
        assert_true(rig_blob_bytes(t) < 1000);
    }
    expiry_free(&memory);
    assert_open_is_clean(t);
}

static void test_directory_stays_until_all_that_it_held_has_gone(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    rig_mkdir(t, IGNORED);
    const size_t before = count_stored_cells(t);
    rig_mkdir(t, IGNORED "/a");
    rig_mkdir(t, IGNORED "/a/b");
    rig_save(t, IGNORED "/a/b/f", "moves up");
    rig_move(t, IGNORED "/a/b/f", IGNORED "/f");
    rig_remove(t, IGNORED "/a");
    collect(t, &memory);
    assert_open_is_clean(t);
    assert_string_equal(rig_read(t, IGNORED "/f"), "moves up");
    rig_remove(t, IGNORED "/f");
    collect(t, &memory);
    assert_int_equal(count_stored_cells(t), before + 4);
    expiry_free(&memory);
}

static void test_power_cut_anywhere_in_a_round_leaves_a_sound_store(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, IGNORED);
    bool has_struck = true;
    for (uint64_t call = 1; has_struck; call += 1 + call / 16) {
        install(t, 2, call * 10);
        rig_remove(t, IGNORED "/scope");
        (void)fs_rig_moment(t);
        test_silence_log();
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        (void)expiry_run(t->fs, NULL, EVERYTHING, &test_error);
        has_struck = mem_env_disarm(t->env);
        fs_rig_cut_power(t);
        assert_open_is_clean(t);
        collect(t, NULL);
        assert_true(rig_blob_bytes(t) < 1000);
    }
}

static void test_rewinding_the_clock_brings_back_no_version_and_takes_none(void **state) {
    struct fs_rig *const t = *state;
    const int64_t lead_ns = 365 * VV_NS_PER_DAY;
    rig_close(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(t->env, lead_ns);
    fs_rig_reopen(t);
    rig_save(t, "f", "first");
    for (uint64_t i = 0; i < 6; i++) {
        rig_patch(t, "f", 0, blob_of(i));
        if (i == 2) assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    }
    struct purge_past_result result;
    assert_ok(
        purge_past_run(t->fs, &(struct purge_past_request){.path = "f"}, &result, &test_error));
    collect(t, NULL);
    rig_close(t);

    struct rewind_outcome outcome;
    mem_env_step_wall_clock(t->env, -lead_ns);
    assert_ok(rewind_clock(t->env, SLICE_EMPTY, &outcome, &test_error));
    assert_true(outcome.removed_ns > lead_ns / 2);
    fs_rig_reopen(t);
    version_list versions = rig_versions(t, "f", 1);
    assert_int_equal(versions.len, 2);
    assert_content(t, versions.at[0].file, blob_of(5));
    assert_content(t, versions.at[1].file, blob_of(2));
    const struct fs_ref gone = {versions.at[0].file.id, versions.at[0].file.as_of - 1};
    assert_int_equal(discarded_at(rows_of(t), gone, &test_error), 1);
    VEC_FREE(&versions);
    assert_open_is_clean(t);
}

static const char *count_probe(void *count) {
    ++*(size_t *)count;
    return NULL;
}

/* Every step of a scan of history is a cancellation point. */
static size_t cost_of_round(struct fs_rig *t, struct expiry *memory) {
    size_t count = 0;
    cancel_begin(count_probe, &count);
    assert_ok(expiry_run(t->fs, memory, EVERYTHING, &test_error));
    cancel_end();
    return count;
}

static void test_round_reads_only_what_has_changed(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    rig_mkdir(t, IGNORED);
    install(t, 300, 1);
    const size_t of_all = cost_of_round(t, &memory);
    rig_save(t, IGNORED "/scope/7/index", "changed");
    assert_true(of_all > 30 && cost_of_round(t, &memory) <= 2);
    expiry_free(&memory);
}

/* ---- Against a model. A directory's name says what it keeps, wherever it is moved. ---- */

struct sighting {
    int64_t time;
    char path[TREE_DUMP_MAX_PATH];
    uint64_t id;
    uint64_t hash;
    bool is_purged; /* Or it may be. */
};

struct model {
    struct fs_rig *rig;
    struct rng rng;
    struct expiry memory;
    tree_dump present;
    VEC(struct sighting) seen;
    int64_t snapshot; /* Or 0. */
    size_t refused;
    size_t dropped;
};

enum keeping {
    KEEPS_NOTHING,
    KEEPS_BRIEFLY,
    KEEPS_FOREVER,
};

static enum keeping keeping_at(const char *path) {
    if (strstr(path, IGNORED "/")) return KEEPS_NOTHING;
    enum keeping keeping = KEEPS_FOREVER;
    for (const char *slash; (slash = strchr(path, '/')) != NULL; path = slash + 1)
        if (*path == 's' || *path == 'l') keeping = *path == 's' ? KEEPS_BRIEFLY : KEEPS_FOREVER;
    return keeping;
}

/* Returns 0 and the hash of the content, or an errno. */
static int read_hash(struct fs_rig *t, struct fs_ref file, uint64_t *hash) {
    static uint8_t bytes[2 * MAX_FILE_BYTES];
    const ssize_t len = fs_read(t->fs, file, 0, sizeof bytes, bytes);
    if (len >= 0) *hash = XXH3_64bits(bytes, (size_t)len);
    return len < 0 ? (int)len : 0;
}

static void record_present(struct model *m) {
    const int64_t time = fs_rig_moment(m->rig);
    VEC_FREE(&m->present);
    m->present = tree_dump_of(m->rig, "", VARVE_PRESENT);
    for (const struct figure *f = m->present.at; f < m->present.at + m->present.len; f++) {
        if (!S_ISREG(f->attr.mode)) continue;
        struct sighting s = {.time = time, .id = f->attr.id};
        memcpy(s.path, f->path, sizeof s.path);
        assert_ok(read_hash(m->rig, fs_live(s.id), &s.hash));
        assert_true(VEC_PUSH(&m->seen, s));
    }
}

static void check_sighting(struct model *m, const struct sighting *s) {
    const enum keeping keeping = keeping_at(s->path);
    const bool is_recent = s->time > varve_now(m->rig->db) - SHORT_NS;
    const bool is_kept = keeping == KEEPS_FOREVER ||
                         (keeping == KEEPS_BRIEFLY && (is_recent || s->time == m->snapshot));
    struct fs_attr attr;
    uint64_t hash = 0;
    if (!assert_ok(history_path_resolve(rows_of(m->rig), s->path, s->time, &attr, &test_error))) {
        if (is_kept) test_fail("/%s has lost its name", s->path);
        m->dropped++;
        return;
    }
    assert_int_equal(attr.id, s->id);
    const int rc = read_hash(m->rig, (struct fs_ref){s->id, s->time}, &hash);
    m->refused += rc == -ENODATA;
    if (rc == -ENODATA ? is_kept && !s->is_purged : rc < 0 || hash != s->hash)
        test_fail("/%s reads with %d, or as other bytes", s->path, rc);
}

static const char *base_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const char *pick(struct model *m, uint32_t type) {
    return tree_dump_pick(&m->present, &m->rng, type);
}

struct new_path {
    char text[TREE_DUMP_MAX_PATH];
};

static struct new_path place(struct model *m, const char *name) {
    struct new_path path;
    const char *dir = pick(m, S_IFDIR);
    if (strlen(dir) > sizeof path / 8) dir = "";
    (void)snprintf(path.text, sizeof path.text, "%.64s%s%.64s", dir, *dir ? "/" : "", name);
    return path;
}

static struct new_path place_file(struct model *m) {
    static const char *const names[] = {"f1", "f2", "f3"};
    return place(m, RNG_PICK(&m->rng, names));
}

static vv_slice random_bytes(struct model *m) {
    static const uint32_t most[] = {100, 9000, MAX_FILE_BYTES / 2};
    return rig_noise(rng_below(&m->rng, 40), rng_between(&m->rng, 1, RNG_PICK(&m->rng, most)));
}

static void change_a_directory(struct model *m) {
    static const char *const names[] = {"short", "short2", "long", "plain", IGNORED};
    const char *const old = pick(m, S_IFDIR);
    const bool is_new = !*old || rng_below(&m->rng, 3) > 0;
    const struct new_path to = place(m, is_new ? RNG_PICK(&m->rng, names) : base_name(old));
    const char kind = *base_name(to.text);
    if (*old && rng_one_in(&m->rng, 5))
        rig_remove(m->rig, old);
    else if (rig_id(m->rig, to.text) || (!is_new && fs_path_is_within(to.text, old)))
        return;
    else if (!is_new)
        rig_move(m->rig, old, to.text);
    else if (kind == 's' || kind == 'l')
        mkdir_keeping(m->rig, to.text, kind == 's' ? SHORT_NS : VARVE_FOREVER);
    else
        rig_mkdir(m->rig, to.text);
}

static void change_a_file(struct model *m) {
    const char *const file = pick(m, S_IFREG);
    const struct new_path to = place_file(m);
    const bool is_same = file && rig_id(m->rig, to.text) == rig_id(m->rig, file);
    const uint32_t choice = file ? rng_below(&m->rng, 10) : 0;
    if (choice < 4)
        rig_save_bytes(m->rig, choice < 2 ? to.text : file, random_bytes(m));
    else if (choice < 6)
        rig_patch(m->rig, file, rng_below(&m->rng, MAX_FILE_BYTES), random_bytes(m));
    else if (choice < 8 && !is_same)
        rig_move(m->rig, file, to.text);
    else if (choice == 8 && !rig_id(m->rig, to.text))
        rig_link(m->rig, file, to.text);
    else
        rig_remove(m->rig, file);
}

/* A renamed directory takes its past along, so any file that had the name may be among them. */
static int purge_a_past(struct model *m) {
    const char *const file = pick(m, S_IFREG);
    if (!file) return 0;
    for (const struct sighting *named = m->seen.at; named < m->seen.at + m->seen.len; named++) {
        if (strcmp(base_name(named->path), base_name(file)) != 0) continue;
        for (struct sighting *s = m->seen.at; s < m->seen.at + m->seen.len; s++)
            s->is_purged |= s->id == named->id && s->time != m->snapshot;
    }
    struct purge_past_result result;
    return purge_past_run(m->rig->fs, &(struct purge_past_request){.path = file}, &result,
                          &test_error);
}

static void free_space(struct model *m) {
    const bool may_cut = rng_one_in(&m->rng, 3);
    if (may_cut) {
        test_silence_log();
        mem_env_fail_call(m->rig->env, rng_between(&m->rng, 1, 250), MEM_FAULT_POWER_CUT);
    }
    int rc = rng_one_in(&m->rng, 6) ? purge_a_past(m) : 0;
    const unsigned flags = EVERYTHING | (rng_one_in(&m->rng, 2) ? EXPIRY_MAY_POSTPONE : 0);
    if (rc == 0) rc = expiry_run(m->rig->fs, &m->memory, flags, &test_error);
    if (rc == 0) rc = varve_gc(m->rig->db, NULL, &test_error);
    if (!may_cut) assert_ok(rc);
    if (may_cut) {
        (void)mem_env_disarm(m->rig->env);
        fs_rig_cut_power(m->rig);
        expiry_free(&m->memory);
    }
    assert_open_is_clean(m->rig);
}

static void move_the_snapshot(struct model *m) {
    if (m->snapshot) assert_ok(varve_snapshot_delete(m->rig->db, "s", &test_error));
    m->snapshot = m->seen.len ? m->seen.at[m->seen.len - 1].time : 0;
    if (m->snapshot)
        assert_ok(varve_snapshot_create(m->rig->db, "s", m->snapshot, NULL, &test_error));
}

static void test_kept_times_read_back_exactly_and_no_other_gives_wrong_bytes(void **state) {
    struct model m = {.rig = *state, .rng = rng_for_test(1)};
    const uint64_t steps = test_setting("VARVE_STEPS", 300);
    record_present(&m);
    for (uint64_t step = 1; step <= steps; step++) {
        (rng_one_in(&m.rng, 4) ? change_a_directory : change_a_file)(&m);
        record_present(&m);
        if (rng_one_in(&m.rng, 40)) move_the_snapshot(&m);
        mem_env_pass_time(m.rig->env, rng_below(&m.rng, 120) * VV_NS_PER_S);
        if (step % 50 != 0 && !rng_one_in(&m.rng, 8)) continue;
        free_space(&m);
        for (size_t i = 0; i < m.seen.len; i++)
            if (step % 100 == 0 || rng_one_in(&m.rng, 10)) check_sighting(&m, &m.seen.at[i]);
    }
    print_message("%zu reads were refused, and %zu names had gone\n", m.refused, m.dropped);
    assert_true(m.refused > 0);
    expiry_free(&m.memory);
    VEC_FREE(&m.present);
    VEC_FREE(&m.seen);
}

#define EXPIRY_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, fs_rig_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        EXPIRY_TEST(test_each_round_frees_what_has_expired_since_the_last),
        EXPIRY_TEST(test_content_goes_once_the_snapshot_that_held_it_has),
        EXPIRY_TEST(test_round_that_goes_by_the_last_frees_what_was_evicted_since),
        EXPIRY_TEST(test_small_gains_wait_until_they_are_worth_the_writing),
        EXPIRY_TEST(test_tree_that_lived_in_an_ignored_directory_leaves_no_cell),
        EXPIRY_TEST(test_directory_stays_until_all_that_it_held_has_gone),
        EXPIRY_TEST(test_power_cut_anywhere_in_a_round_leaves_a_sound_store),
        EXPIRY_TEST(test_rewinding_the_clock_brings_back_no_version_and_takes_none),
        EXPIRY_TEST(test_round_reads_only_what_has_changed),
        EXPIRY_TEST(test_kept_times_read_back_exactly_and_no_other_gives_wrong_bytes),
    };
    return RUN_TESTS(tests);
}
