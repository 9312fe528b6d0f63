/* The names of programs, and actors' records through crashes. */
#include <limits.h>
#include <stdio.h>

#include "fs/core/program_name.h"
#include "tests/fs/core/fs_rig.h"
#include "tests/support/rng.h"

enum {
    ANN = 1000,
    BOB = 1001,
};

static const char *joined(const struct actor *actor) {
    static char text[ACTOR_PROGRAMS_BYTES + 1];
    for (size_t i = 0; i < actor->programs_len; i++) {
        text[i] = actor->programs[i];
        if (!text[i]) text[i] = '/';
    }
    text[actor->programs_len] = '\0';
    return text;
}

static void test_name_comes_from_the_command_line_only_where_that_is_safe(void **state) {
    (void)state;
    static const struct {
        const char *comm;
        const char *line; /* A bar ends each word. */
        const char *names;
    } cases[] = {
        {"bash", "-bash|", "bash/"},
        {"bash", "/bin/bash|-eu|-o|pipefail|./ci/build.sh|secret|", "build.sh/bash/"},
        {"bash", "bash|--|-odd|", "-odd/bash/"},
        {"bash", "bash|-ec|secret|", "bash/"},
        {"bash", "bash|--rcfile|secret|", "bash/"},
        {"bash", "bash|+O|secret|", "bash/"},
        {"bash", "bash|cut-sho", "bash/"},
        {"bash", "", "bash/"},
        {"bash", "bash|/dev/fd/63|", "bash/"},
        {"zsh", "zsh|/proc/self/fd/3|", "zsh/"},
        {"sh", "sh|/dev/stdin|secret|", "sh/"},
        {"sh", "sh|steps/3|", "3/sh/"},
        {"python3.11", "python3.11|-X|dev|-m|pip|secret|", "pip/python3.11/"},
        {"python3", "python3|-|secret|", "python3/"},
        {"perl", "perl|-pi|-e|secret|", "perl/"},
        {"node", "node|--eval|secret|", "node/"},
        {"MainThread", "/usr/bin/node|--no-warnings|agent.js|secret|", "agent.js/node/"},
        {"node-MainThread", "node|", "node/"},
        {"MainThread", "game|secret|", "MainThread/"},
        {"smbd[10.0.0.7]", "smbd: client [10.0.0.7]|", "smbd/"},
        {"npm exec secret", "npm exec secret word|", "npm/"},
        {"(sd-pam)", "(sd-pam)|", "sd-pam/"},
        {"x86_64-linux-gn", "/usr/bin/x86_64-linux-gnu-ld|secret|", "x86_64-linux-gnu-ld/"},
        {"tidy up.sh", "/bin/sh|/home/ann/tidy up.sh|secret|", "tidy up.sh/"},
    };
    for (size_t i = 0; i < VV_COUNT(cases); i++) {
        char line[PATH_MAX];
        const size_t len = (size_t)snprintf(line, sizeof line, "%s", cases[i].line);
        for (char *bar = line; (bar = strchr(bar, '|'));) *bar++ = '\0';
        struct actor actor = {0};
        assert_int_not_equal(program_kind_of(cases[i].comm), PROGRAM_PLAIN);
        program_add_names(cases[i].comm, slice_of(line, len), &actor);
        assert_string_equal(joined(&actor), cases[i].names);
    }
    assert_int_equal(program_kind_of("shred"), PROGRAM_PLAIN);
}

static void add_random_programs(struct rng *rng, uint64_t count, struct actor *actor) {
    static const char *const names[] = {"sh", "ssh", "shred", "s", "make", "cmake", "bash"};
    while (count-- > 0) actor_add_program(actor, names[rng_below(rng, VV_COUNT(names))]);
}

static void test_programs_above_are_added_as_if_one_by_one(void **state) {
    (void)state;
    struct rng rng = {1};
    for (int round = 0; round < 2000; round++) {
        struct actor above = {0};
        struct actor at_once = {0};
        add_random_programs(&rng, rng_below(&rng, 8), &above);
        add_random_programs(&rng, rng_below(&rng, 3), &at_once);
        struct actor singly = at_once;
        actor_add_programs_of(&at_once, &above);
        for (const char *name = NULL; (name = actor_next_program(&above, name));)
            actor_add_program(&singly, name);
        assert_slice_equal(slice_of(at_once.programs, at_once.programs_len),
                           slice_of(singly.programs, singly.programs_len));
        assert_int_equal(actor_fingerprint(&at_once), actor_fingerprint(&singly));
    }
}

static void test_long_chain_keeps_the_nearest_programs_whole(void **state) {
    (void)state;
    struct actor actor = {0};
    for (int i = 0; i < 100; i++) {
        const struct actor above = actor;
        char name[32];
        (void)snprintf(name, sizeof name, "program-%d", i);
        actor_clear_programs(&actor);
        actor_add_program(&actor, name);
        actor_add_programs_of(&actor, &above);
    }
    assert_int_equal(actor.programs_len,
                     ACTOR_PROGRAMS_BYTES / sizeof "program-99" * sizeof "program-99");
    assert_string_equal(actor_program(&actor), "program-99");
    assert_true(actor_has_program(&actor, "program-54"));
    assert_false(actor_has_program(&actor, "program-5"));
}

static void assert_last_actor(struct fs_rig *t, uint64_t id, uint32_t uid, const char *programs) {
    struct actor_rows rows;
    struct actor actor;
    assert_ok(actor_rows_find(t->db, &rows, &test_error));
    const uint32_t number = fs_rig_attr(t, fs_live(id)).actor;
    assert_int_equal(assert_ok(actor_rows_get_actor(&rows, number, &actor, &test_error)), 1);
    assert_int_equal(actor.uid, uid);
    assert_string_equal(joined(&actor), programs);
}

static void test_synced_change_keeps_its_actor_through_a_power_cut(void **state) {
    struct fs_rig *const t = *state;
    fs_rig_act_as(ANN, "cc make", 0);
    const uint64_t synced = fs_rig_create(t, IN_ROOT("synced"), "text");
    fs_rig_act_as(BOB, "sync", 0);
    assert_ok(fs_sync(t->fs, synced));
    fs_rig_mkdir(t, IN_ROOT("lost"));
    fs_rig_cut_power(t);
    fs_rig_act_as(BOB, "mkdir", 0);
    const uint64_t later = fs_rig_mkdir(t, IN_ROOT("later"));
    assert_last_actor(t, synced, ANN, "cc/make/");
    assert_last_actor(t, later, BOB, "mkdir/");
}

/* More of them than the daemon remembers. */
static void test_each_of_many_actors_gets_its_own_record(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_mkdir(t, IN_ROOT("d"));
    for (uint32_t step = 0; step < 6000; step++) {
        struct fs_attr attr;
        fs_rig_act_as(step % 3000, "chmod", 0);
        assert_ok(fs_setattr(t->fs, id, FS_SET_MODE, &(struct fs_attr){.mode = 0700}, &attr));
        assert_last_actor(t, id, step % 3000, "chmod/");
    }
}

static void test_run_is_known_to_have_changed_a_file_without_history(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("cache"));
    assert_ok(fs_set_xattr(t->fs, dir, FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF), 0));
    const struct fs_name doomed = {dir, "doomed"};
    fs_rig_close_file(t, fs_rig_create(t, doomed, "text"));

    struct run outer = {0};
    struct run harmless = {0};
    struct run inner = {0};
    fs_rig_act_as(ANN, "sh", 0);
    assert_ok(actors_begin_run(t->fs, &outer, &test_error));
    assert_ok(actors_begin_run(t->fs, &harmless, &test_error));
    fs_rig_mkdir(t, IN_ROOT("kept"));
    assert_ok(actors_end_run(t->fs, harmless.number, 0, &test_error));
    assert_false(actors_run_left_no_history(t->fs, outer.number));
    assert_ok(actors_begin_run(t->fs, &inner, &test_error));
    assert_ok(fs_unlink(t->fs, doomed));
    assert_true(actors_run_left_no_history(t->fs, inner.number));
    assert_true(actors_run_left_no_history(t->fs, outer.number));
    assert_false(actors_run_left_no_history(t->fs, harmless.number));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_name_comes_from_the_command_line_only_where_that_is_safe),
        cmocka_unit_test(test_programs_above_are_added_as_if_one_by_one),
        cmocka_unit_test(test_long_chain_keeps_the_nearest_programs_whole),
        FS_TEST(test_synced_change_keeps_its_actor_through_a_power_cut),
        FS_TEST(test_run_is_known_to_have_changed_a_file_without_history),
        FS_TEST(test_each_of_many_actors_gets_its_own_record),
    };
    return RUN_TESTS(tests);
}
