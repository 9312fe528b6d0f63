/* Random changes on both sides, with repeated merges, undos, thinning and crashes. */
#include <stdio.h>

#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/merge/merge_rig.h"
#include "tests/support/rng.h"

enum {
    SLOTS = 3, /* Lines of a file that merge separately. */
    MAX_NODES = 96,
    MAX_TOKENS = 1024,
    PATH_SIZE = TREE_DUMP_MAX_PATH,
};

enum side {
    OURS,
    THEIRS,
    BASE,
    SIDES,
};

struct content {
    unsigned slots[SLOTS]; /* Each edit writes a new token. */
};

static const char *text_of(const struct content *c) {
    static char text[128];
    (void)snprintf(text, sizeof text, "%u\na\nb\n%u\nc\nd\n%u\n", c->slots[0], c->slots[1],
                   c->slots[2]);
    return text;
}

static struct content read_content(struct fs_rig *t, const char *path) {
    struct content c;
    const char *at = rig_read(t, path);
    for (size_t i = 0; i < SLOTS; i++) {
        char *end = NULL;
        c.slots[i] = (unsigned)strtoul(at + strcspn(at, "0123456789"), &end, 10);
        at = end;
    }
    assert_string_equal(text_of(&c), rig_read(t, path));
    return c;
}

/* In one of the ways that programs do. */
static void save(struct fs_rig *t, struct rng *rng, const char *path, const struct content *c) {
    const uint32_t mode = fs_rig_attr(t, fs_live(rig_id(t, path))).mode & ALLPERMS;
    const uint32_t way = rng_below(rng, 5);
    char backup[PATH_SIZE + 1];
    (void)snprintf(backup, sizeof backup, "%s~", path);
    if (way == 0) rig_remove(t, path);
    if (way == 1) rig_move(t, path, backup);
    (way == 2 ? rig_save_by_rename : rig_save)(t, path, text_of(c));
    if (way == 1) rig_remove(t, backup);
    if (way <= 2) rig_chmod(t, path, mode);
}

static void assert_is(struct fs_rig *t, const tree_dump *wanted) {
    tree_dump got = tree_dump_of(t, "", VARVE_PRESENT);
    assert_alike_but_for_times(&got, wanted);
    VEC_FREE(&got);
}

static void renew_rig(void **state) {
    assert_open_is_clean(*state);
    assert_int_equal(fs_rig_teardown(state), 0);
    assert_int_equal(fs_rig_setup(state), 0);
}

/* ---- An exact model. No name is used twice, and no directory is removed. ---- */

struct version {
    bool exists;
    unsigned dir; /* A node, of which 0 is the root. */
    unsigned name;
    uint32_t mode;
    struct content content;
};

struct model {
    struct fs_rig *trees[2];
    struct rng rng;
    unsigned tokens;
    unsigned count;
    bool is_directory[MAX_NODES];
    struct version versions[SIDES][MAX_NODES];

    /* The branch as the last merge has read it, if that was undone. */
    struct version withdrawn[MAX_NODES];
    bool has_withdrawn;
    bool has_changed_since;
};

static const char *path_of(const struct model *m, enum side side, unsigned node,
                           char out[static PATH_SIZE]) {
    unsigned chain[MAX_NODES];
    size_t depth = 0;
    for (; node; node = m->versions[side][node].dir) chain[depth++] = m->versions[side][node].name;
    int len = 0;
    out[0] = '\0';
    while (depth-- > 0)
        len += snprintf(out + len, PATH_SIZE - (size_t)len, "%s%u", len ? "/" : "", chain[depth]);
    return out;
}

/* Returns 0 if there is none. */
static unsigned pick_node(struct model *m, enum side side, bool is_directory) {
    for (int tries = 0; tries < 20; tries++) {
        const unsigned node = rng_below(&m->rng, m->count);
        if (m->versions[side][node].exists && m->is_directory[node] == is_directory) return node;
    }
    return 0;
}

static void create_node(struct model *m, enum side side) {
    const unsigned dir = pick_node(m, side, true);
    const unsigned node = m->count++;
    char path[PATH_SIZE];
    struct version *const v = &m->versions[side][node];
    m->has_changed_since |= side == OURS;
    *v = (struct version){true, dir, ++m->tokens, 0700, {{m->tokens, 0, 0}}};
    m->is_directory[node] = rng_one_in(&m->rng, 4);
    if (m->is_directory[node])
        rig_mkdir(m->trees[side], path_of(m, side, node, path));
    else
        rig_save(m->trees[side], path_of(m, side, node, path), text_of(&v->content));
    rig_chmod(m->trees[side], path, v->mode);
}

static void change_model(struct model *m, enum side side) {
    const uint32_t kind = rng_below(&m->rng, 12);
    const unsigned node = pick_node(m, side, kind == 0);
    if (!node || kind > 9) {
        if (m->count < MAX_NODES) create_node(m, side);
        return;
    }
    struct fs_rig *const t = m->trees[side];
    struct version *const v = &m->versions[side][node];
    char path[PATH_SIZE];
    char to[PATH_SIZE];
    path_of(m, side, node, path);
    m->has_changed_since |= side == OURS;
    if (kind < 3) {
        v->dir = kind == 0 ? 0 : pick_node(m, side, true);
        v->name = ++m->tokens;
        rig_move(t, path, path_of(m, side, node, to));
    } else if (kind == 3) {
        v->exists = false;
        rig_remove(t, path);
    } else if (kind == 4) {
        v->mode = 0700 | rng_below(&m->rng, 3);
        rig_chmod(t, path, v->mode);
    } else {
        v->content.slots[rng_below(&m->rng, SLOTS)] = ++m->tokens;
        save(t, &m->rng, path, &v->content);
    }
}

static bool merge_value(unsigned base, unsigned ours, unsigned *theirs) {
    if (ours == base || ours == *theirs) return true;
    const bool is_clean = *theirs == base;
    *theirs = ours;
    return is_clean;
}

static bool same_text(const struct version *a, const struct version *b) {
    return memcmp(&a->content, &b->content, sizeof a->content) == 0;
}

static bool same_version(const struct version *a, const struct version *b) {
    return a->exists == b->exists &&
           (!a->exists || (a->name == b->name && a->mode == b->mode && same_text(a, b)));
}

/* Returns whether there is no conflict, and only then changes the model. */
static bool merge_node(struct model *m, unsigned node) {
    const struct version *const base = &m->versions[BASE][node];
    const struct version *const ours = &m->versions[OURS][node];
    struct version merged = m->versions[THEIRS][node];
    bool is_clean = true;
    if (same_version(base, ours)) return true;
    if (!base->exists) {
        merged = *ours;
    } else if (!ours->exists) {
        is_clean = !merged.exists || same_version(base, &merged);
        merged.exists = false;
    } else if (!merged.exists) {
        is_clean = same_text(base, ours) && base->name == ours->name;
    } else {
        if (ours->name != base->name) merged.dir = ours->dir;
        is_clean = merge_value(base->name, ours->name, &merged.name);
        is_clean &= merge_value(base->mode, ours->mode, &merged.mode);
        for (size_t i = 0; i < SLOTS; i++)
            is_clean &= merge_value(base->content.slots[i], ours->content.slots[i],
                                    &merged.content.slots[i]);
    }
    if (!is_clean) return false;
    m->versions[THEIRS][node] = merged;
    m->versions[BASE][node] = *ours;
    return true;
}

static void check_model(const struct model *m) {
    struct fs_rig *const t = m->trees[THEIRS];
    tree_dump dump = tree_dump_of(t, "", VARVE_PRESENT);
    size_t count = 1;
    bool has_unmerged = false;
    for (unsigned node = 1; node < m->count; node++) {
        const struct version *const v = &m->versions[THEIRS][node];
        has_unmerged |= !same_version(&m->versions[BASE][node], &m->versions[OURS][node]);
        if (!v->exists) continue;
        count++;
        char path[PATH_SIZE];
        const struct figure *const found = tree_dump_find(&dump, path_of(m, THEIRS, node, path));
        if (!found) test_fail("the parent lacks /%s", path);
        assert_int_equal(found->attr.mode & ALLPERMS, v->mode);
        if (!m->is_directory[node]) assert_string_equal(rig_read(t, path), text_of(&v->content));
    }
    assert_int_equal(dump.len, count);
    assert_int_equal(rig_has_unmerged(m->trees[OURS]), has_unmerged);
    VEC_FREE(&dump);
}

/* What the parent has of an undone merge counts as merged. */
static void count_remains(struct model *m) {
    if (!m->has_withdrawn || !m->has_changed_since) return;
    struct model trial = *m;
    memcpy(trial.versions[OURS], m->withdrawn, sizeof m->withdrawn);
    for (unsigned node = 1; node < m->count; node++) {
        if (same_version(&m->versions[BASE][node], &m->withdrawn[node]) ||
            !merge_node(&trial, node) ||
            !same_version(&trial.versions[THEIRS][node], &m->versions[THEIRS][node]))
            continue;
        m->versions[BASE][node] = m->withdrawn[node];
        m->has_withdrawn = false;
    }
}

static void merge_model(struct model *m) {
    count_remains(m);
    struct model before = *m;
    const uint32_t way = rng_below(&m->rng, 4);
    const bool keeps = way == 0;
    uint64_t conflicts = 0;
    for (unsigned node = 1; node < m->count; node++) {
        if (merge_node(m, node)) continue;
        conflicts += !keeps;
        if (keeps) m->versions[BASE][node] = m->versions[OURS][node];
    }
    const struct merge_result result = rig_merge(m->trees[OURS],
                                                 keeps      ? KEEPING("")
                                                 : way == 1 ? WHOLLY
                                                            : PARTLY,
                                                 NULL);
    assert_int_equal(result.conflicts, conflicts);
    before.rng = m->rng;
    m->has_withdrawn = false;
    if (way == 1 && conflicts) *m = before;
    check_model(m);
    if (!result.run || !rng_one_in(&m->rng, 4)) return;
    rig_undo(m->trees[THEIRS], OF_RUN(result.run), "");
    before.rng = m->rng;
    *m = before;
    memcpy(m->withdrawn, m->versions[OURS], sizeof m->withdrawn);
    m->has_withdrawn = true;
    m->has_changed_since = false;
    check_model(m);
}

static void test_merges_agree_with_a_model(void **state) {
    struct rng rng = rng_for_test(1);
    for (uint64_t round = test_setting("VARVE_ROUNDS", 8); round-- > 0; renew_rig(state)) {
        struct fs_rig b;
        struct model m = {.trees = {&b, *state}, .rng = rng_fork(&rng), .count = 1};
        m.versions[THEIRS][0].exists = true;
        while (m.count < 10) create_node(&m, THEIRS);
        memcpy(m.versions[OURS], m.versions[THEIRS], sizeof m.versions[OURS]);
        memcpy(m.versions[BASE], m.versions[THEIRS], sizeof m.versions[BASE]);
        b = rig_fork(*state, "b", VARVE_PRESENT);
        for (int merge = 0; merge < 12; merge++) {
            for (uint32_t i = rng_below(&m.rng, 14); i > 0; i--)
                change_model(&m, rng_one_in(&m.rng, 3) ? THEIRS : OURS);
            merge_model(&m);
        }
    }
}

/* ---- Any changes, among a few names ---- */

struct jumble {
    struct rng rng;
    unsigned tokens;
    enum side writers[MAX_TOKENS];
    bool has_crossed[MAX_TOKENS]; /* A merge has dealt with it. */
};

static const char *random_path(struct jumble *j, char out[static PATH_SIZE]) {
    size_t len = 0;
    for (uint32_t depth = rng_between(&j->rng, 1, 3); depth > 0; depth--) {
        out[len++] = (char)('a' + rng_below(&j->rng, 3));
        out[len++] = depth > 1 ? '/' : '\0';
    }
    return out;
}

static uint32_t type_at(struct fs_rig *t, const char *path) {
    const uint64_t id = rig_id(t, path);
    return id ? fs_rig_attr(t, fs_live(id)).mode & S_IFMT : 0;
}

/* Whether every directory on the way is there. */
static bool has_directory(struct fs_rig *t, const char *path) {
    char above[PATH_SIZE];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        (void)snprintf(above, sizeof above, "%.*s", (int)(slash - path), path);
        if (type_at(t, above) != S_IFDIR) return false;
    }
    return true;
}

static void make_something(struct jumble *j, struct fs_rig *t, const char *path) {
    struct fs_attr attr;
    const struct fs_new link = {.mode = S_IFLNK | ACCESSPERMS, .target = path};
    const uint32_t kind = rng_below(&j->rng, 10);
    if (kind < 4)
        rig_mkdir(t, path);
    else if (kind == 4)
        assert_ok(fs_create(t->fs, rig_name(t, path), &link, &attr));
    else
        rig_save(t, path, text_of(&(struct content){{j->tokens, 0, 0}}));
}

static void jumble(struct jumble *j, struct fs_rig *t, enum side side) {
    char path[PATH_SIZE];
    char to[PATH_SIZE];
    while (!has_directory(t, random_path(j, path))) continue;
    while (!has_directory(t, random_path(j, to))) continue;
    assert_in_range(++j->tokens, 1, MAX_TOKENS - 1);
    j->writers[j->tokens] = side;
    const uint32_t type = type_at(t, path);
    const uint32_t kind = rng_below(&j->rng, 12);
    if (!type) {
        make_something(j, t, path);
    } else if (kind == 3 && rng_one_in(&j->rng, 2)) {
        (void)fs_rename_with_whiteout(t->fs, rig_name(t, path), rig_name(t, to), FS_RENAME_REPLACE,
                                      0, 0);
    } else if (kind < 4) { /* Many of these are refused. */
        (void)fs_rename(t->fs, rig_name(t, path), rig_name(t, to),
                        kind ? FS_RENAME_REPLACE : FS_RENAME_EXCHANGE);
    } else if (kind == 4) {
        rig_remove(t, path);
    } else if (kind == 5 && type != S_IFDIR && !rig_id(t, to)) {
        rig_link(t, path, to);
    } else if (kind == 6 && type != S_IFLNK) {
        rig_chmod(t, path, 0700 | rng_below(&j->rng, 3));
    } else if (kind == 7 && type != S_IFLNK) {
        rig_set_xattr(t, path, rng_one_in(&j->rng, 2) ? "user.a" : "user.b", to);
    } else if (type == S_IFREG) {
        struct content content = read_content(t, path);
        content.slots[rng_below(&j->rng, SLOTS)] = j->tokens;
        save(t, &j->rng, path, &content);
    }
}

static void jumble_often(struct jumble *j, struct fs_rig *t, enum side side, uint32_t most) {
    for (uint32_t i = rng_between(&j->rng, 1, most); i > 0; i--) jumble(j, t, side);
}

struct tokens {
    bool has[MAX_TOKENS];
};

static struct tokens tokens_in(struct fs_rig *t) {
    struct tokens found = {0};
    tree_dump dump = tree_dump_of(t, "", VARVE_PRESENT);
    for (size_t i = 0; i < dump.len; i++) {
        if (!S_ISREG(dump.at[i].attr.mode)) continue;
        const struct content content = read_content(t, dump.at[i].path);
        for (size_t slot = 0; slot < SLOTS; slot++) found.has[content.slots[slot]] = true;
    }
    VEC_FREE(&dump);
    return found;
}

static void test_parent_that_has_not_changed_becomes_like_the_branch(void **state) {
    struct rng rng = rng_for_test(2);
    for (uint64_t round = test_setting("VARVE_ROUNDS", 8); round-- > 0; renew_rig(state)) {
        struct fs_rig *const t = *state;
        struct jumble j = {.rng = rng_fork(&rng)};
        jumble_often(&j, t, BASE, 60);
        struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
        for (int merge = 0; merge < 10; merge++) {
            jumble_often(&j, &b, OURS, 25);
            if (round % 2) rig_retain(t, "all:0");
            const uint32_t run = rig_merge(&b, WHOLLY, "").run;
            if (run && round % 2 == 0 && rng_one_in(&j.rng, 3)) {
                rig_undo(t, OF_RUN(run), "");
                assert_true(rig_has_unmerged(&b));
                rig_merge(&b, WHOLLY, "");
            }
            tree_dump wanted = tree_dump_of(&b, "", VARVE_PRESENT);
            assert_is(t, &wanted);
            assert_unmerged(&b, "");
            VEC_FREE(&wanted);
        }
    }
}

/* What the parent alone has written stays. What the branch has written arrives, or is pending. */
static void merge_jumble(struct jumble *j, struct fs_rig *t, struct fs_rig *b) {
    tree_dump before = tree_dump_of(t, "", VARVE_PRESENT);
    const struct tokens theirs = tokens_in(t);
    const struct tokens ours = tokens_in(b);
    struct merge_result result = rig_merge(b, WHOLLY, NULL);
    if (result.conflicts) {
        assert_is(t, &before);
        result = rig_merge(b, PARTLY, NULL);
    }
    assert_int_equal(rig_has_unmerged(b), result.conflicts > 0);
    const struct tokens after = tokens_in(t);
    for (unsigned token = 1; token <= j->tokens; token++) {
        if (j->writers[token] == THEIRS && theirs.has[token] && !after.has[token])
            test_fail("the parent has lost %u", token);
        if (j->writers[token] == OURS && ours.has[token] && !j->has_crossed[token] &&
            !after.has[token] && !result.conflicts)
            test_fail("%u has not arrived", token);
        j->has_crossed[token] |= after.has[token];
    }
    if (result.conflicts && rng_one_in(&j->rng, 2)) {
        if (rng_one_in(&j->rng, 2)) rig_merge(b, TAKING(""), NULL);
        rig_merge(b, KEEPING(""), "");
        assert_unmerged(b, "");
        for (unsigned token = 1; token <= j->tokens; token++) j->has_crossed[token] = true;
    }
    VEC_FREE(&before);
}

static void test_nothing_is_lost_whatever_both_sides_do(void **state) {
    struct rng rng = rng_for_test(3);
    for (uint64_t round = test_setting("VARVE_ROUNDS", 8); round-- > 0; renew_rig(state)) {
        struct fs_rig *const t = *state;
        struct jumble j = {.rng = rng_fork(&rng)};
        jumble_often(&j, t, BASE, 80);
        struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
        for (int merge = 0; merge < 10; merge++) {
            jumble_often(&j, &b, OURS, 15);
            jumble_often(&j, t, THEIRS, 10);
            if (round % 2) rig_retain(t, "all:0");
            merge_jumble(&j, t, &b);
        }
    }
}

/* ---- Crashes ---- */

/* Makes each step durable, so that a power cut can come between any two. */
static int sync_first(void *db, struct step *steps, size_t count, vv_error *err) {
    (void)steps, (void)count;
    return varve_sync(db, err);
}

static struct fs_rig fork_and_change(struct fs_rig *t) {
    static const char *const files[] = {"edited", "moved", "removed", ".git/HEAD"};
    rig_mkdir(t, ".git");
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "1\n2\n3\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(t, "edited", "one\n2\n3\n");
    rig_save(&b, "edited", "1\n2\nthree\n");
    rig_mkdir(&b, "d");
    rig_move(&b, "moved", "d/moved");
    rig_save(&b, "d/moved", "new\n");
    rig_save(&b, "d/new", "new\n");
    rig_remove(&b, "removed");
    rig_save(&b, ".git/HEAD", "new\n");
    rig_save(&b, ".git/object", "new\n");
    assert_ok(varve_sync(t->db, &test_error));
    return b;
}

static void take_back(struct fs_rig *b) {
    rig_save(b, "edited", "1\n2\n3\n");
    rig_save(b, "removed", "1\n2\n3\n");
    rig_remove(b, "d/new");
    rig_save(b, ".git/HEAD", "1\n2\n3\n");
    rig_remove(b, ".git/object");
}

static void cut_power_at_each_call(void **state, bool takes_back) {
    test_silence_log();
    struct fs_rig b = fork_and_change(*state);
    if (takes_back) take_back(&b);
    rig_merge(&b, WHOLLY, "");
    tree_dump wanted = tree_dump_of(*state, "", VARVE_PRESENT);
    unsigned repeated = 0;
    for (uint64_t call = 1, has_struck = true; has_struck; call++) {
        renew_rig(state);
        struct fs_rig *const t = *state;
        b = fork_and_change(t);
        struct merge_result result;
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        const int rc = rig_try_merge(
            &b, (struct branch_merge_request){.how.delegate = {sync_first, t->db}}, &result);
        has_struck = mem_env_disarm(t->env);
        fs_rig_cut_power(t);
        b = rig_tree(t, "b");
        if (takes_back) take_back(&b);
        if (rig_has_unmerged(&b)) {
            assert_true(rc < 0 || takes_back);
            repeated += merge_has_changed(&result);
            rig_merge(&b, WHOLLY, "");
        }
        assert_is(t, &wanted);
    }
    assert_true(repeated > 5);
    VEC_FREE(&wanted);
}

static void test_merge_that_a_power_cut_ends_stays_unmerged_and_can_be_repeated(void **state) {
    cut_power_at_each_call(state, false);
}

static void test_branch_takes_back_what_a_power_cut_has_left(void **state) {
    cut_power_at_each_call(state, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_merges_agree_with_a_model),
        FS_TEST(test_parent_that_has_not_changed_becomes_like_the_branch),
        FS_TEST(test_nothing_is_lost_whatever_both_sides_do),
        FS_TEST(test_merge_that_a_power_cut_ends_stays_unmerged_and_can_be_repeated),
        FS_TEST(test_branch_takes_back_what_a_power_cut_has_left),
    };
    return RUN_TESTS(tests);
}
