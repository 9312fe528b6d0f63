/* The merged walk beside the plain one, on directories that are moved about at random. */
#include <inttypes.h>
#include <stdio.h>

#include "fs/history/history.h"
#include "fs/history/merged_walk.h"
#include "table/system_tables.h"
#include "tests/fs/history/history_rig.h"
#include "tests/support/rng.h"

enum {
    MAX_PATH = 128,
    MAX_INODES = 24,
    STEPS_PER_CHECK = 25,
};

/* All the bindings of one entry or, if every path is visited, of one entry and path. */
struct summary {
    char key[2 * MAX_PATH];
    char last_path[MAX_PATH];
    struct period period;
};

struct walk_result {
    bool visits_every_path;
    VEC(struct summary) summaries;
    unsigned visits;
};

static int add_binding(void *context, const struct path_binding *binding) {
    struct walk_result *const r = context;
    struct summary added = {.period = {VARVE_FOREVER, 0}};
    (void)snprintf(added.key, sizeof added.key, "%" PRIu64 " %" PRIu64 " %s %s", binding->id,
                   binding->name.dir, binding->name.name,
                   r->visits_every_path ? binding->path : "");
    size_t at = 0;
    while (at < r->summaries.len && strcmp(r->summaries.at[at].key, added.key) != 0) at++;
    if (at == r->summaries.len) assert_true(VEC_PUSH(&r->summaries, added));
    struct summary *const s = &r->summaries.at[at];
    s->period.from = VV_MIN(s->period.from, binding->period.from);
    if (binding->period.until > s->period.until) {
        s->period.until = binding->period.until;
        (void)snprintf(s->last_path, sizeof s->last_path, "%s", binding->path);
    }
    r->visits++;
    return 0;
}

/* As a purge does, for the directories that are there now. */
static int follow_back(void *context, const struct path_binding *dir, struct period *within) {
    (void)context;
    if (dir->period.until == VARVE_FOREVER) within->from = ALL_TIME.from;
    return 0;
}

static int compare_keys(const void *left, const void *right) {
    return strcmp(((const struct summary *)left)->key, ((const struct summary *)right)->key);
}

/* Returns how many visits the merging has saved. */
static int compare_walks(struct fs_rig *t, struct merged_walk_request request) {
    struct walk_result plain = {.visits_every_path = request.visits_every_path};
    struct walk_result merged = plain;
    request.as_of = fs_rig_moment(t);
    request.visit = add_binding;
    request.context = &merged;
    assert_ok(merged_walk_run(rows_of(t), &request, &test_error));
    assert_ok(history_path_walk(rows_of(t), request.path, request.as_of, request.choose,
                                add_binding, &plain, &test_error));
    VEC_SORT(&plain.summaries, compare_keys);
    VEC_SORT(&merged.summaries, compare_keys);
    assert_int_equal(merged.summaries.len, plain.summaries.len);
    for (size_t i = 0; i < plain.summaries.len; i++) {
        const struct summary *const got = &merged.summaries.at[i];
        const struct summary *const wanted = &plain.summaries.at[i];
        assert_string_equal(got->key, wanted->key);
        assert_int_equal(got->period.from, wanted->period.from);
        assert_int_equal(got->period.until, wanted->period.until);
        if (!request.choose) assert_string_equal(got->last_path, wanted->last_path);
    }
    VEC_FREE(&plain.summaries);
    VEC_FREE(&merged.summaries);
    return (int)plain.visits - (int)merged.visits;
}

struct model {
    struct fs_rig *rig;
    struct rng rng;
    uint64_t ids[MAX_INODES];
    size_t count;
};

static struct fs_name pick_name(struct model *m) {
    static const char *const names[] = {"a", "b", "c"};
    const uint64_t dir = m->ids[rng_below(&m->rng, 1 + rng_below(&m->rng, m->count))];
    return (struct fs_name){dir, RNG_PICK(&m->rng, names)};
}

/* The filesystem refuses many of these. */
static void change_something(struct model *m) {
    struct fs *const fs = m->rig->fs;
    const struct fs_name name = pick_name(m);
    const struct fs_name other = pick_name(m);
    const struct fs_new what = {.mode = rng_one_in(&m->rng, 4) ? S_IFIFO : S_IFDIR};
    struct fs_attr attr;
    if (m->count < MAX_INODES && rng_one_in(&m->rng, 4) && fs_create(fs, name, &what, &attr) == 0)
        m->ids[m->count++] = attr.id;
    else if (fs_rename(fs, name, other, FS_RENAME_EXCHANGE) < 0)
        (void)fs_rename(fs, name, other, FS_RENAME_REPLACE);
}

static void test_merged_walk_finds_what_the_plain_one_does_in_fewer_visits(void **state) {
    struct model m = {*state, rng_for_test(1), {FS_ROOT_ID}, 1};
    static const char *const paths[] = {"", "a", "b/c"};
    int saved = 0;
    for (uint64_t step = 1; step <= test_setting("VARVE_STEPS", 400); step++) {
        change_something(&m);
        for (size_t i = 0; step % STEPS_PER_CHECK == 0 && i < VV_COUNT(paths); i++) {
            const char *const path = paths[i];
            saved += compare_walks(m.rig, (struct merged_walk_request){path, .choose = NULL});
            compare_walks(m.rig, (struct merged_walk_request){path, .visits_every_path = true});
            compare_walks(m.rig, (struct merged_walk_request){path, .choose = follow_back});
        }
    }
    assert_true(saved > 0);
}

static void test_merged_walk_notices_a_directory_that_is_its_own_ancestor(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t outer = fs_rig_mkdir(t, IN_ROOT("outer"));
    const uint64_t inner = fs_rig_mkdir(t, (struct fs_name){outer, "inner"});
    struct varve_batch *batch = NULL;
    assert_ok(system_tables_batch_new(t->db, &batch, &test_error));
    rows_put_name(rows_of(t), batch, (struct fs_name){inner, "loop"},
                  &(struct fs_attr){.id = outer, .mode = S_IFDIR});
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
    struct walk_result result = {0};
    const struct merged_walk_request request = {
        .path = "", .as_of = fs_rig_moment(t), .visit = add_binding, .context = &result};
    assert_fails(merged_walk_run(rows_of(t), &request, &test_error), -EBADMSG);
    VEC_FREE(&result.summaries);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_merged_walk_finds_what_the_plain_one_does_in_fewer_visits),
        FS_TEST(test_merged_walk_notices_a_directory_that_is_its_own_ancestor),
    };
    return RUN_TESTS(tests);
}
