/* Random changes and thinning, with every answer checked against whole trees. */
#include <stdio.h>

#include "fs/core/actors.h"
#include "fs/history/held_names.h"
#include "fs/history/log.h"
#include "fs/history/who_diff.h"
#include "tests/fs/history/tree.h"
#include "tests/support/rng.h"

enum {
    MAX_DEPTH = 3,
    NAME_COUNT = 3,
    STEPS_PER_CHECK = 40,
    QUESTIONS = 12,
    MAX_RUN_STEPS = 24,
};

/* One operation, whose commits lie between `start` and `end`. */
struct step {
    int64_t start;
    int64_t end;
    uint64_t saved; /* The inode that it saved, or 0. */
    uint32_t uid;   /* Of its actor, if it has one. */
    tree nodes;
};

struct model {
    struct fs_rig *rig;
    struct rng rng;
    VEC(struct step) steps;
    unsigned kinds_seen;
};

static void pick_path(struct model *m, char out[static TREE_MAX_PATH]) {
    const size_t depth = rng_between(&m->rng, 1, MAX_DEPTH);
    for (size_t i = 0; i < depth; i++) {
        out[2 * i] = (char)('a' + rng_below(&m->rng, NAME_COUNT));
        out[2 * i + 1] = i + 1 < depth ? '/' : '\0';
    }
}

static uint32_t type_at(struct model *m, const char *path) {
    const uint64_t id = rig_id(m->rig, path);
    return id ? fs_rig_attr(m->rig, fs_live(id)).mode & S_IFMT : 0;
}

static void pick_place(struct model *m, char out[static TREE_MAX_PATH]) {
    for (uint64_t dir = 0; !dir || !S_ISDIR(fs_rig_attr(m->rig, fs_live(dir)).mode);) {
        pick_path(m, out);
        dir = rig_name(m->rig, out).dir;
    }
}

/* From few enough that a rewrite often changes nothing. */
static vv_slice pick_content(struct model *m) {
    static uint8_t bytes[FS_CHUNK_BYTES + FS_PAGE_BYTES];
    static const size_t sizes[] = {1, 1, 6000, sizeof bytes};
    const size_t size = RNG_PICK(&m->rng, sizes);
    memset(bytes, (int)rng_below(&m->rng, 2), size);
    return slice_of(bytes, size);
}

/* Returns the inode that it saved, if any. The filesystem refuses some of these. */
static uint64_t change_something(struct model *m) {
    struct fs_rig *const t = m->rig;
    char path[TREE_MAX_PATH];
    char other[TREE_MAX_PATH];
    pick_place(m, path);
    pick_place(m, other);
    const uint32_t type = type_at(m, path);
    const uint64_t id = rig_id(t, path);
    const struct fs_name name = rig_name(t, path);
    const uint8_t small = (uint8_t)rng_between(&m->rng, 1, 2);
    const struct fs_new symlink = {.mode = S_IFLNK | 0777, .target = small == 1 ? "x" : "y"};
    struct fs_attr attr;
    const uint32_t choice = rng_below(&m->rng, 14);
    if (choice < 2 && (!type || S_ISREG(type))) {
        rig_save_bytes(t, path, pick_content(m));
        return rig_id(t, path);
    }
    if (choice < 4 && S_ISREG(type)) {
        rig_patch(t, path, rng_below(&m->rng, 7000), pick_content(m));
        return id;
    }
    if (choice == 4 && !S_ISDIR(type)) {
        rig_save_bytes(t, "tmp", pick_content(m));
        rig_move(t, "tmp", path);
    } else if (!type) {
        (void)fs_create(t->fs, name, choice == 5 ? &symlink : &(struct fs_new){.mode = S_IFDIR},
                        &attr);
    } else if (choice == 5) {
        (void)fs_link(t->fs, id, rig_name(t, other), &attr);
    } else if (choice == 6) {
        rig_chmod(t, path, small);
    } else if (choice == 7) {
        (void)(small == 1 ? fs_remove_xattr(t->fs, id, TREE_XATTR)
                          : fs_set_xattr(t->fs, id, TREE_XATTR, slice_of(&small, 1), 0));
    } else if (choice == 8) {
        rig_remove(t, path);
    } else if (choice == 10 && small == 1) {
        (void)fs_rename_with_whiteout(t->fs, name, rig_name(t, other), FS_RENAME_REPLACE, 0, 0);
    } else if (choice > 8) {
        (void)fs_rename(t->fs, name, rig_name(t, other),
                        choice == 9 ? FS_RENAME_EXCHANGE : FS_RENAME_REPLACE);
    }
    return 0;
}

static void take_step(struct model *m) {
    struct step step = {.start = varve_now(m->rig->db)};
    mem_env_pass_time(m->rig->env, VV_NS_PER_US);
    step.uid = actor_current() ? actor_current()->uid : 0;
    step.saved = change_something(m);
    step.end = fs_rig_moment(m->rig);
    step.nodes = tree_read(m->rig, "", step.end);
    assert_true(VEC_PUSH(&m->steps, step));
    mem_env_pass_time(m->rig->env, rng_between(&m->rng, 1000, 900000000) * VV_NS_PER_US);
}

/* The first readable time that shows the tree as the step left it, or 0. */
static int64_t time_showing(const struct model *m, size_t step) {
    const int64_t time = varve_readable_after(m->rig->db, NULL, m->steps.at[step].end);
    return step + 1 == m->steps.len || time <= m->steps.at[step + 1].start ? time : 0;
}

static int64_t pick_time(struct model *m) {
    const uint64_t reach = rng_one_in(&m->rng, 2) ? m->steps.len : STEPS_PER_CHECK / 2;
    const size_t step = m->steps.len - 1 - rng_below(&m->rng, reach);
    return varve_readable_after(m->rig->db, NULL, m->steps.at[step].end);
}

static const struct node *file_at(const struct step *step, const char *path) {
    const struct node *const node = tree_find(&step->nodes, path);
    return node && !S_ISDIR(node->attr.mode) ? node : NULL;
}

/* A step that is still shown needs a version if the file differs from the last one shown, or was
 * saved since. It may have one if the file, or one of its directories, was away meanwhile. */
static void check_versions(const struct model *m, const char *path, const version_list *versions) {
    size_t left = versions->len;
    size_t since = 0;
    uint64_t shown_id = 0;
    for (size_t i = 0; i < m->steps.len; i++) {
        const int64_t time = time_showing(m, i);
        if (!time) continue;
        const struct node *const file = file_at(&m->steps.at[i], path);
        bool is_needed = file && file->attr.id != shown_id;
        for (size_t j = since; file && j <= i; j++)
            is_needed |= m->steps.at[j].saved == file->attr.id;
        const bool is_allowed = is_needed || (file && (since < i || strchr(path, '/')));
        const bool is_listed = left > 0 && versions->at[left - 1].file.as_of <= time;
        if (is_listed ? !is_allowed : is_needed)
            test_fail("'%s' %s a version for step %zu", path, is_listed ? "has" : "lacks", i);
        if (is_listed) {
            const struct file_version *const version = &versions->at[--left];
            tree shown = tree_read(m->rig, path, version->file.as_of);
            assert_true(shown.len == 1 && shown.at[0].attr.id == version->file.id);
            assert_true(shown.at[0].content == file->content && !version->is_unsaved);
            assert_true(version->file.as_of > m->steps.at[i].start);
            VEC_FREE(&shown);
        }
        shown_id = file ? file->attr.id : 0;
        since = i + 1;
    }
    assert_int_equal(left, 0);
}

static int keep_kinds(void *context, const struct held_name *name) {
    if (!name->name[1]) ((unsigned *)context)[name->name[0] - 'a'] += name->kinds;
    return 0;
}

static void check_names(const struct model *m, const char *dir) {
    unsigned kinds[NAME_COUNT] = {0};
    assert_ok(history_list_names(rows_of(m->rig), dir, 0, keep_kinds, kinds, &test_error));
    for (int name = 0; name < NAME_COUNT; name++) {
        char path[2 * TREE_MAX_PATH];
        (void)snprintf(path, sizeof path, "%s%s%c", dir, *dir ? "/" : "", 'a' + name);
        unsigned wanted = 0;
        for (size_t i = 0; i < m->steps.len; i++) {
            const struct node *const node = tree_find(&m->steps.at[i].nodes, path);
            if (node && time_showing(m, i)) wanted |= path_kind_of(node->attr.mode);
        }
        assert_int_equal(kinds[name], wanted);
    }
}

struct transcript {
    int64_t since;
    struct buf text; /* Of the events after that. */
    VEC(int64_t) times;
};

static int transcribe(void *context, const struct log_event *event) {
    struct transcript *t = context;
    assert_true(t->times.len == 0 || t->times.at[t->times.len - 1] <= event->time);
    assert_true(VEC_PUSH(&t->times, event->time));
    if (event->time > t->since)
        text_add(&t->text, "%d %s %s", event->kind, event->path,
                 event->old_path ? event->old_path : "");
    return 0;
}

static bool has_event(const struct transcript *t, int64_t after, int64_t up_to) {
    for (size_t i = 0; i < t->times.len; i++)
        if (t->times.at[i] > after && t->times.at[i] <= up_to) return true;
    return false;
}

static int stop_at_first(void *context, const struct diff_entry *difference) {
    (void)context;
    (void)difference;
    return 1;
}

/* The whole log and its recent part are found in different ways. */
static void check_log(struct model *m, const char *path, const version_list *versions) {
    const struct rows *const rows = rows_of(m->rig);
    struct transcript whole = {.since = pick_time(m)};
    struct transcript part = {0};
    assert_ok(history_log(
        rows, &(struct log_request){.path = path, .visit = transcribe, .context = &whole},
        &test_error));
    assert_ok(history_log(
        rows,
        &(struct log_request){
            .path = path, .who.since = whole.since, .visit = transcribe, .context = &part},
        &test_error));
    assert_slice_equal(buf_slice(&part.text), buf_slice(&whole.text));

    const int64_t later = pick_time(m);
    if (later > whole.since &&
        history_diff(rows, &(struct diff_request){.path = path, .visit = stop_at_first},
                     whole.since, later, &test_error) > 0)
        assert_true(has_event(&whole, whole.since, later));
    /* But for those of a file that was away and back in a time that has been thinned. */
    for (size_t i = 0; i < versions->len; i++) {
        const int64_t time = versions->at[i].file.as_of;
        if (varve_readable_before(m->rig->db, NULL, time - 1) == time - 1)
            assert_true(has_event(&whole, time - 1, time));
    }
    buf_free(&whole.text);
    buf_free(&part.text);
    VEC_FREE(&whole.times);
    VEC_FREE(&part.times);
}

static void check_answers(struct model *m) {
    for (int i = 0; i < QUESTIONS; i++) {
        char path[TREE_MAX_PATH] = "";
        if (i > 0) pick_path(m, path);
        const int64_t from = pick_time(m);
        tree_check_diff(m->rig, "", from, pick_time(m), &m->kinds_seen);
        tree_check_diff(m->rig, path, from, pick_time(m), &m->kinds_seen);
        tree_check_patches(m->rig, NULL, from, pick_time(m));
        version_list versions = rig_versions(m->rig, path, rng_between(&m->rng, 1, 5));
        check_versions(m, path, &versions);
        check_names(m, path);
        check_log(m, path, &versions);
        VEC_FREE(&versions);
    }
}

static void free_steps(struct model *m) {
    for (size_t i = 0; i < m->steps.len; i++) VEC_FREE(&m->steps.at[i].nodes);
    VEC_FREE(&m->steps);
}

static void test_past_agrees_with_whole_trees_through_thinning(void **state) {
    struct model m = {.rig = *state, .rng = rng_for_test(4)};
    const uint64_t steps = test_setting("VARVE_STEPS", 1000);
    while (m.steps.len < steps) {
        take_step(&m);
        if (m.steps.len % STEPS_PER_CHECK != 0) continue;
        const uint32_t choice = rng_below(&m.rng, 6);
        if (choice < 2) rig_retain(m.rig, "all:3h+hourly:2d+daily:forever");
        if (choice == 2) assert_ok(varve_compact(rows_of(m.rig)->table, &test_error));
        if (choice == 3) fs_rig_reopen(m.rig);
        check_answers(&m);
    }
    assert_int_equal(m.kinds_seen, (2U << DIFF_ATTRIBUTES) - 1);
    size_t thinned = 0;
    for (size_t i = 0; i < m.steps.len; i++) thinned += time_showing(&m, i) == 0;
    assert_true(thinned > 0);
    free_steps(&m);
}

/* ---- Actors ---- */

struct past_run {
    uint32_t number;
    int64_t from;
    int64_t to;
};

static struct past_run take_run(struct model *m) {
    struct run run = {0};
    const int64_t from = fs_rig_moment(m->rig);
    fs_rig_act_as(1, "script", 0);
    assert_ok(actors_begin_run(m->rig->fs, &run, &test_error));
    for (uint64_t left = rng_between(&m->rng, 1, MAX_RUN_STEPS); left > 0; left--) take_step(m);
    assert_ok(actors_end_run(m->rig->fs, run.number, 0, &test_error));
    return (struct past_run){run.number, from, fs_rig_moment(m->rig)};
}

static int ignore_patch(void *context, const struct file_patch *patch) {
    (void)context;
    (void)patch;
    return 0;
}

static void check_run(struct model *m, struct past_run run) {
    struct who who = {.run = run.number, .until = run.to};
    tree_check_who_diff(m->rig, &who, run.from, run.to, &m->kinds_seen);
    tree_check_patches(m->rig, &who, run.from, run.to);
    /* Whatever others have done with its files and directories since, there is an answer. */
    who.until = 0;
    const struct diff_request request = {.path = "", .visit_patch = ignore_patch};
    assert_ok(history_diff_who(rows_of(m->rig), &request, &who, NULL, &test_error));
}

struct attribution {
    const struct model *model;
    struct who_matcher *actors;
    uint32_t uid;
    struct buf text; /* Of that user's events. */
};

static int check_actor(void *context, const struct log_event *event) {
    struct attribution *const a = context;
    const struct step *step = a->model->steps.at;
    while (step->end < event->time) step++;
    const struct actor *actor = NULL;
    assert_int_equal(who_get_actor(a->actors, event->actor, &actor, &test_error), 1);
    assert_int_equal(actor->uid, step->uid);
    if (actor->uid == a->uid) text_add(&a->text, "%d %s", event->kind, event->path);
    return 0;
}

static void check_user(struct model *m, const char *path, uint32_t uid) {
    const struct rows *const rows = rows_of(m->rig);
    struct attribution all = {.model = m, .uid = uid};
    assert_ok(who_open(rows, &(struct who){0}, &all.actors, &test_error));
    struct attribution chosen = all;
    struct log_request request = {.path = path,
                                  .who.since = m->steps.at[rng_below(&m->rng, m->steps.len)].start,
                                  .visit = check_actor,
                                  .context = &all};
    assert_ok(history_log(rows, &request, &test_error));
    request.who.has_user = true;
    request.who.uid = uid;
    request.context = &chosen;
    assert_ok(history_log(rows, &request, &test_error));
    assert_slice_equal(buf_slice(&chosen.text), buf_slice(&all.text));

    const struct diff_request diff = {.path = path, .visit_patch = ignore_patch};
    assert_ok(history_diff_who(rows, &diff, &request.who, NULL, &test_error));
    who_close(all.actors);
    buf_free(&all.text);
    buf_free(&chosen.text);
}

static void test_changes_of_runs_and_users_agree_with_whole_trees(void **state) {
    struct model m = {.rig = *state, .rng = rng_for_test(5)};
    VEC(struct past_run) runs = {0};
    const uint64_t steps = test_setting("VARVE_STEPS", 1000);
    rig_retain(m.rig, "all:forever");
    while (m.steps.len < steps) {
        const struct past_run run = take_run(&m);
        assert_true(VEC_PUSH(&runs, run));
        for (uint64_t left = rng_below(&m.rng, 6); left > 0; left--) {
            fs_rig_act_as((uint32_t)rng_between(&m.rng, 1, 3), "editor", 0);
            take_step(&m);
        }
        check_run(&m, run);
        check_run(&m, runs.at[rng_below(&m.rng, runs.len)]);
        char path[TREE_MAX_PATH] = "";
        if (rng_one_in(&m.rng, 2)) pick_path(&m, path);
        check_user(&m, path, (uint32_t)rng_between(&m.rng, 1, 3));
    }
    assert_int_equal(m.kinds_seen, (2U << DIFF_ATTRIBUTES) - 1);
    VEC_FREE(&runs);
    free_steps(&m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_past_agrees_with_whole_trees_through_thinning),
        FS_TEST(test_changes_of_runs_and_users_agree_with_whole_trees),
    };
    return RUN_TESTS(tests);
}
