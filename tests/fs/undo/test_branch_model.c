/* Forks at random times and depths, changes every side, frees space, purges and cuts the power.
 * Each tree must show what it was last seen to, and its past what it was seen to then. A
 * directory's name says what it keeps, wherever it is moved. VARVE_STEPS sets the length. */
#include <stdio.h>
#include <xxhash.h>

#include "fs/history/dir_policies.h"
#include "fs/undo/expiry.h"
#include "fs/undo/purge_past.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/branch_rig.h"
#include "tests/support/rng.h"

#define IGNORED "ignored"
#define SHORT "short"
#define SHORT_NS (10 * VV_NS_PER_MINUTE)
#define STORE_KEEPS "all:3h"

enum {
    MAX_TREES = 6,
    MAX_FILE_BYTES = 140000,
};

struct sighting {
    int64_t time;
    char path[TREE_DUMP_MAX_PATH];
    uint64_t id;
    uint32_t type;
    uint64_t hash; /* Of a file's bytes. */
    bool is_purged;
    bool may_be_discarded;
};

typedef VEC(struct sighting) sightings;

struct model_tree {
    bool exists;
    size_t parent;
    tree_dump present;
    sightings seen; /* In order of time. Each time has the whole tree. */
};

struct model {
    struct fs_rig *main_rig;
    struct rng rng;
    struct expiry memory;
    struct model_tree trees[MAX_TREES];
    size_t past_forks;
    size_t refusals;

    struct model_tree *tree; /* The one at hand. */
    struct fs_rig rig;
};

static const char *const tree_names[MAX_TREES] = {NULL, "b1", "b2", "b3", "b4", "b5"};

static bool turn_to(struct model *m, size_t place) {
    if (!m->trees[place].exists) return false;
    m->tree = &m->trees[place];
    m->rig = rig_tree(m->main_rig, tree_names[place]);
    return true;
}

static size_t turn_to_any(struct model *m) {
    for (;;) {
        const size_t place = rng_below(&m->rng, MAX_TREES);
        if (turn_to(m, place)) return place;
    }
}

/* ---- Looking ---- */

/* Returns 0 and the hash of the content, or an errno. */
static int read_hash(struct fs_rig *t, struct fs_ref file, uint64_t *hash) {
    static uint8_t bytes[2 * MAX_FILE_BYTES];
    const ssize_t len = fs_read(t->fs, file, 0, sizeof bytes, bytes);
    if (len >= 0) *hash = XXH3_64bits(bytes, (size_t)len);
    return len < 0 ? (int)len : 0;
}

static void record_present(struct model *m) {
    const int64_t time = fs_rig_moment(&m->rig);
    tree_dump *const present = &m->tree->present;
    VEC_FREE(present);
    *present = tree_dump_of(&m->rig, "", VARVE_PRESENT);
    while (m->tree->seen.len > 0 && m->tree->seen.at[m->tree->seen.len - 1].time == time)
        m->tree->seen.len--;
    for (const struct figure *f = present->at; f < present->at + present->len; f++) {
        struct sighting s = {.time = time, .id = f->attr.id, .type = f->attr.mode & S_IFMT};
        memcpy(s.path, f->path, sizeof s.path);
        if (S_ISREG(s.type)) assert_ok(read_hash(&m->rig, fs_live(s.id), &s.hash));
        assert_true(VEC_PUSH(&m->tree->seen, s));
    }
}

static bool is_ignored(const struct sighting *s) {
    return strstr(s->path, IGNORED "/") != NULL;
}

static bool is_readable(struct model *m, int64_t time) {
    return varve_readable_after(m->rig.db, rows_of(&m->rig)->table, time) == time;
}

/* Returns whether its path still leads to it. */
static bool check_sighting(struct model *m, const struct sighting *s, bool may_have_gone) {
    if (s->is_purged || !is_readable(m, s->time)) return false;
    const bool is_recent = s->time > varve_now(m->rig.db) - SHORT_NS;
    const bool is_kept = !is_ignored(s) && (is_recent || !strstr(s->path, SHORT));
    struct fs_attr attr;
    if (!assert_ok(history_path_resolve(rows_of(&m->rig), s->path, s->time, &attr, &test_error))) {
        if (is_kept && !may_have_gone) test_fail("/%s has lost its name", s->path);
        return false;
    }
    assert_int_equal(attr.id, s->id);
    uint64_t hash = 0;
    const int rc =
        S_ISREG(s->type) ? read_hash(&m->rig, (struct fs_ref){s->id, s->time}, &hash) : 0;
    if (rc == -ENODATA ? is_kept && !s->may_be_discarded : rc < 0 || hash != s->hash)
        test_fail("/%s reads with %d, or as other bytes", s->path, rc);
    return true;
}

static void check_all(struct model *m, uint32_t past_one_in) {
    assert_open_is_clean(m->main_rig);
    for (size_t place = 0; place < MAX_TREES; place++) {
        assert_int_equal(rig_has_branch(m->main_rig, tree_names[place]), m->trees[place].exists);
        if (!turn_to(m, place)) continue;
        tree_dump got = tree_dump_of(&m->rig, "", VARVE_PRESENT);
        assert_alike(&got, &m->tree->present);
        VEC_FREE(&got);
        for (size_t i = 0; i < m->tree->seen.len; i++)
            if (rng_one_in(&m->rng, past_one_in)) check_sighting(m, &m->tree->seen.at[i], false);
    }
}

/* ---- Changing ---- */

static const char *pick(struct model *m, uint32_t type) {
    return tree_dump_pick(&m->tree->present, &m->rng, type);
}

struct new_path {
    char text[TREE_DUMP_MAX_PATH];
};

static struct new_path place_for(struct model *m, const char *name) {
    struct new_path path;
    const char *dir = pick(m, S_IFDIR);
    if (strlen(dir) > sizeof path / 16) dir = "";
    (void)snprintf(path.text, sizeof path.text, "%.64s%s%.64s", dir, *dir ? "/" : "", name);
    return path;
}

static vv_slice random_bytes(struct model *m) {
    static const uint32_t most[] = {100, 100, 9000, MAX_FILE_BYTES / 2};
    return rig_noise(rng_below(&m->rng, 40), rng_between(&m->rng, 1, RNG_PICK(&m->rng, most)));
}

static void change_a_directory(struct model *m) {
    static const char *const names[] = {SHORT, "a", "b", "c", IGNORED, IGNORED};
    const char *const old = pick(m, S_IFDIR);
    const char *const slash = strrchr(old, '/');
    const bool is_new = !*old || rng_one_in(&m->rng, 2);
    const char *const name = is_new ? RNG_PICK(&m->rng, names) : slash ? slash + 1 : old;
    const struct new_path to = place_for(m, name);
    if (*old && rng_one_in(&m->rng, 6)) {
        rig_remove(&m->rig, old);
    } else if (rig_id(&m->rig, to.text) || (!is_new && fs_path_is_within(to.text, old))) {
        return;
    } else if (!is_new) {
        rig_move(&m->rig, old, to.text);
    } else {
        rig_mkdir(&m->rig, to.text);
        if (strcmp(name, SHORT) == 0)
            assert_ok(dir_policy_set(rows_of(&m->rig), rig_id(&m->rig, to.text),
                                     &(struct varve_retention){.all_ns = SHORT_NS}, &test_error));
    }
}

static void change_a_file(struct model *m) {
    static const char *const names[] = {"f1", "f2", "f3"};
    struct fs_rig *const t = &m->rig;
    const char *const file = pick(m, S_IFREG);
    const struct new_path to = place_for(m, RNG_PICK(&m->rng, names));
    const bool is_same = file && rig_id(t, to.text) == rig_id(t, file);
    const uint32_t choice = file ? rng_below(&m->rng, 11) : 0;
    if (choice < 4)
        rig_save_bytes(t, choice < 3 ? to.text : file, random_bytes(m));
    else if (choice < 6)
        rig_patch(t, file, rng_below(&m->rng, MAX_FILE_BYTES), random_bytes(m));
    else if (choice < 8 && !is_same)
        rig_move(t, file, to.text);
    else if (choice == 8 && !rig_id(t, to.text))
        rig_link(t, file, to.text);
    else if (choice == 9)
        fs_rig_truncate(t, rig_id(t, file), rng_below(&m->rng, MAX_FILE_BYTES));
    else
        rig_remove(t, file);
}

/* ---- Power cuts ---- */

static bool may_cut_power(struct model *m, uint32_t within_calls) {
    if (!rng_one_in(&m->rng, 3)) return false;
    test_silence_log();
    mem_env_fail_call(m->rig.env, rng_between(&m->rng, 1, within_calls), MEM_FAULT_POWER_CUT);
    return true;
}

static void cut_power(struct model *m) {
    (void)mem_env_disarm(m->rig.env);
    fs_rig_cut_power(m->main_rig);
    expiry_free(&m->memory);
    turn_to(m, (size_t)(m->tree - m->trees));
}

/* ---- Forking ---- */

static bool has_cause_for_refusal(struct model *m, int64_t time, int status) {
    if (!is_readable(m, time)) return status == -ERANGE;
    const sightings *const seen = &m->tree->seen;
    for (const struct sighting *s = seen->at; s < seen->at + seen->len; s++)
        if (s->time == time && (status == -ERANGE ? strstr(s->path, SHORT) != NULL
                                                  : status == -ENODATA && s->may_be_discarded))
            return true;
    return false;
}

static void assert_shows_past(struct model *m, const sightings *seen, int64_t time) {
    size_t count = 0;
    for (const struct sighting *s = seen->at; s < seen->at + seen->len; s++) {
        if (s->time != time || s->is_purged || is_ignored(s)) continue;
        uint64_t hash = 0;
        assert_int_equal(rig_id(&m->rig, s->path), s->id);
        if (S_ISREG(s->type)) assert_ok(read_hash(&m->rig, fs_live(s->id), &hash));
        assert_int_equal(hash, s->hash);
        count++;
    }
    assert_int_equal(m->tree->present.len, count);
}

static void fork_a_branch(struct model *m, size_t place) {
    const size_t parent = turn_to_any(m);
    const sightings *const seen = &m->tree->seen;
    const size_t back = rng_below(&m->rng, VV_MIN(seen->len, (size_t)300));
    const int64_t time =
        rng_one_in(&m->rng, 2) ? seen->at[seen->len - 1 - back].time : VARVE_PRESENT;
    const bool cuts = may_cut_power(m, 60);
    const int rc = new_branch(m->rig.fs, tree_names[place], time, &test_error);
    if (cuts) cut_power(m);
    if (rc < 0 && !cuts && (time == VARVE_PRESENT || !has_cause_for_refusal(m, time, rc)))
        assert_ok(rc);
    m->refusals += rc < 0 && !cuts;
    if (rc < 0 && !rig_has_branch(m->main_rig, tree_names[place])) return;

    m->trees[place] = (struct model_tree){.exists = true, .parent = parent};
    turn_to(m, place);
    for (size_t i = 0; i < seen->len; i++)
        if (time == VARVE_PRESENT || seen->at[i].time <= time)
            assert_true(VEC_PUSH(&m->tree->seen, seen->at[i]));
    record_present(m);
    if (time == VARVE_PRESENT)
        assert_alike(&m->tree->present, &m->trees[parent].present);
    else
        assert_shows_past(m, seen, time);
    m->past_forks += time != VARVE_PRESENT;
}

static void forget_tree(struct model_tree *tree) {
    VEC_FREE(&tree->present);
    VEC_FREE(&tree->seen);
    tree->exists = false;
}

static void fork_or_delete(struct model *m) {
    const size_t place = rng_between(&m->rng, 1, MAX_TREES - 1);
    if (!turn_to(m, place)) {
        fork_a_branch(m, place);
        return;
    }
    for (size_t i = 0; i < MAX_TREES; i++)
        if (m->trees[i].exists && m->trees[i].parent == place) return;
    turn_to(m, 0);
    const bool cuts = may_cut_power(m, 20);
    const int rc = fs_branch_delete(m->rig.fs, tree_names[place], &test_error);
    if (cuts)
        cut_power(m);
    else
        assert_ok(rc);
    if (rc == 0 || !rig_has_branch(m->main_rig, tree_names[place])) forget_tree(&m->trees[place]);
}

/* ---- Destroying ---- */

static void assert_lost_only(const tree_dump *got, const tree_dump *before, const char *path) {
    size_t count = 0;
    for (const struct figure *old = before->at; old < before->at + before->len; old++) {
        if (fs_path_is_within(old->path, path)) continue;
        const struct figure *const now = tree_dump_find(got, old->path);
        if (!now || now->digest != old->digest) test_fail("/%s has suffered", old->path);
        count++;
    }
    assert_int_equal(got->len, count);
}

/* Whether the sighting, or a directory above it, is of something that had that last component. */
static bool is_related(struct model *m, const struct sighting *s, const char *path) {
    const char *const name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (*name != 'f') return true; /* All sorts of things pass through a directory. */
    for (const struct model_tree *tree = m->trees; tree < m->trees + MAX_TREES; tree++)
        for (size_t i = 0; i < tree->seen.len; i++)
            if (tree->seen.at[i].id == s->id && strstr(tree->seen.at[i].path, name)) return true;
    return false;
}

static void purge_a_path(struct model *m) {
    const char *const chosen = pick(m, rng_one_in(&m->rng, 3) ? S_IFDIR : S_IFREG);
    if (!chosen || !*chosen) return;
    struct new_path path;
    memcpy(path.text, chosen, sizeof path.text);
    const struct purge_request request = {.path = path.text};
    struct purge_result result;
    if (may_cut_power(m, 400)) {
        (void)purge_run(m->rig.fs, &request, &result, &test_error);
        cut_power(m);
        assert_open_is_clean(m->main_rig);
    }
    assert_ok(purge_run(m->rig.fs, &request, &result, &test_error));
    for (size_t place = 0; place < MAX_TREES; place++) {
        if (!turn_to(m, place)) continue;
        tree_dump got = tree_dump_of(&m->rig, "", VARVE_PRESENT);
        assert_lost_only(&got, &m->tree->present, path.text);
        VEC_FREE(&got);
        for (struct sighting *s = m->tree->seen.at; s < m->tree->seen.at + m->tree->seen.len; s++) {
            const bool was_purged = s->is_purged;
            s->is_purged = !check_sighting(m, s, true);
            if (s->is_purged && !was_purged && !is_related(m, s, path.text)) {
                s->is_purged = false;
                check_sighting(m, s, false);
            }
        }
        record_present(m);
    }
}

static int purge_a_past(struct model *m) {
    const char *const file = pick(m, S_IFREG);
    if (!file) return 0;
    for (struct model_tree *tree = m->trees; tree < m->trees + MAX_TREES; tree++)
        for (struct sighting *s = tree->seen.at; s && s < tree->seen.at + tree->seen.len; s++)
            s->may_be_discarded |= S_ISREG(s->type) && is_related(m, s, file);
    return purge_past_run(m->rig.fs, &(struct purge_past_request){.path = file},
                          &(struct purge_past_result){0}, &test_error);
}

static void free_space(struct model *m) {
    const unsigned flags = EXPIRY_THINS_FIRST | EXPIRY_DROPS_INODES |
                           (rng_one_in(&m->rng, 3) ? EXPIRY_MAY_POSTPONE : 0);
    const bool cuts = may_cut_power(m, 400);
    int rc = rng_one_in(&m->rng, 6) ? purge_a_past(m) : 0;
    if (rc == 0) rc = expiry_run(m->rig.fs, &m->memory, flags, &test_error);
    if (rc == 0) rc = varve_gc(m->rig.db, NULL, &test_error);
    if (cuts)
        cut_power(m);
    else
        assert_ok(rc);
}

static void test_every_tree_keeps_its_present_and_no_past_gives_wrong_bytes(void **state) {
    struct model m = {.main_rig = *state, .rng = rng_for_test(1), .trees[0].exists = true};
    const uint64_t steps = test_setting("VARVE_STEPS", 400);
    rig_retain(m.main_rig, STORE_KEEPS);
    assert_ok(ignore_rule_add(rows_of(m.main_rig), IGNORED, &test_error));
    turn_to(&m, 0);
    record_present(&m);
    for (uint64_t step = 1; step <= steps; step++) {
        turn_to_any(&m);
        (rng_one_in(&m.rng, 4) ? change_a_directory : change_a_file)(&m);
        record_present(&m);
        mem_env_pass_time(m.rig.env, rng_below(&m.rng, 120) * VV_NS_PER_S);
        if (rng_one_in(&m.rng, 8)) fork_or_delete(&m);
        if (!rng_one_in(&m.rng, 12)) continue;
        turn_to_any(&m);
        (rng_one_in(&m.rng, 4) ? purge_a_path : free_space)(&m);
        check_all(&m, 20);
    }
    check_all(&m, 1);
    print_message("%zu branches were of the past, and %zu refused\n", m.past_forks, m.refusals);
    expiry_free(&m.memory);
    for (size_t place = 0; place < MAX_TREES; place++) forget_tree(&m.trees[place]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_every_tree_keeps_its_present_and_no_past_gives_wrong_bytes),
    };
    return RUN_TESTS(tests);
}
