/* The numbers of views, with a supply small enough to run out. */
#include <stdlib.h>
#include <unistd.h>

#include "fs/views/view_numbers.h"
#include "fs/views/views.h"
#include "tests/fs/core/fs_rig.h"

enum {
    SUPPLY = 9,
    PER_MOUNT = SUPPLY / 2,
};

static struct view_numbers *open_numbers(struct fs_rig *t) {
    struct view_numbers *n = NULL;
    assert_ok(view_numbers_open(t->db, SUPPLY, &n, &test_error));
    return n;
}

static struct view assign(struct view_numbers *n, int64_t time, const char *name) {
    struct view view;
    assert_ok(view_numbers_assign(n, time, name, &view, &test_error));
    assert_in_range(view.number, 1, SUPPLY);
    assert_int_equal(view.time, time);
    return view;
}

static void assert_found(struct view_numbers *n, struct view wanted) {
    struct view got;
    assert_int_equal(view_numbers_find(n, wanted.number, &got, &test_error), 1);
    assert_int_equal(got.time, wanted.time);
    assert_int_equal(got.generation, wanted.generation);
}

static void test_each_time_and_spelling_keeps_its_own_number(void **state) {
    struct fs_rig *const t = *state;
    struct view_numbers *n = open_numbers(t);
    const struct view first = assign(n, 100, "a");
    const struct view respelled = assign(n, 100, "b");
    const struct view later = assign(n, 200, "a");
    assert_true(first.number != respelled.number && first.number != later.number);
    view_numbers_close(n);

    fs_rig_reopen(t);
    n = open_numbers(t);
    assert_found(n, later);
    assert_int_equal(assign(n, 100, "b").number, respelled.number);
    struct view none;
    assert_int_equal(view_numbers_find(n, SUPPLY, &none, &test_error), 0);
    view_numbers_close(n);
}

static void test_number_is_reused_only_by_a_later_mount(void **state) {
    struct fs_rig *const t = *state;
    int64_t time = 0;
    for (int mount = 0; mount < 20; mount++) {
        struct view_numbers *const n = open_numbers(t);
        struct view shown[1 + PER_MOUNT] = {assign(n, 1, "in every mount")};
        size_t count = 1;
        int rc;
        for (struct view view;
             (rc = view_numbers_assign(n, ++time, "", &view, &test_error)) == 0;) {
            assert_true(count < VV_COUNT(shown));
            shown[count++] = view;
        }
        assert_fails_saying(rc, -EOVERFLOW, "mount again");
        assert_true(count >= PER_MOUNT);
        for (size_t i = 0; i < count; i++) assert_found(n, shown[i]);
        view_numbers_close(n);
    }
}

static void test_view_opens_when_its_number_cannot_be_stored(void **state) {
    struct fs_rig *const t = *state;
    struct view_numbers *n = open_numbers(t);
    mem_env_halt(t->env);
    const struct view unstored = assign(n, 100, "a");
    assert_int_equal(assign(n, 100, "a").number, unstored.number);
    assert_found(n, unstored);
    view_numbers_close(n);

    fs_rig_kill(t);
    n = open_numbers(t);
    const struct view successor = assign(n, 200, "a");
    assert_int_equal(successor.number, unstored.number);
    assert_int_not_equal(successor.generation, unstored.generation);
    view_numbers_close(n);
}

static void test_store_that_takes_no_writes_opens_a_view_for_every_second_of_a_day(void **state) {
    enum {
        VIEWS = 86400
    };
    struct fs_rig *const t = *state;
    struct view_numbers *n = NULL;
    assert_ok(view_numbers_open(t->db, 4 * VIEWS, &n, &test_error));
    mem_env_halt(t->env);
    struct view *const views = test_alloc(VIEWS * sizeof *views);
    for (int64_t i = 0; i < VIEWS; i++)
        assert_ok(view_numbers_assign(n, i + 1, "name", &views[i], &test_error));
    for (size_t i = 0; i < VIEWS; i++) assert_found(n, views[i]);
    free(views);
    view_numbers_close(n);
    fs_rig_kill(t);
}

static void test_other_users_cannot_take_the_last_numbers(void **state) {
    struct fs_rig *const t = *state;
    const struct view_rules rules = {.is_shared = true, .numbers = open_numbers(t)};
    struct views *views = NULL;
    assert_ok(views_open(t->db, t->fs, rules, &views, &test_error));
    const char *const names[] = {"a", "b", "c"};
    for (size_t i = 0; i < VV_COUNT(names); i++)
        assert_ok(varve_snapshot_create(t->db, names[i], VARVE_PRESENT, NULL, &test_error));
    const struct caller other = {.uid = getuid() + 1};
    struct node node;
    assert_ok(views_lookup(views, other, NODE_SNAPSHOTS, "a", &node));
    assert_ok(views_lookup(views, other, NODE_SNAPSHOTS, "b", &node));
    assert_int_equal(views_lookup(views, other, NODE_SNAPSHOTS, "c", &node), -EOVERFLOW);
    assert_ok(views_lookup(views, other, NODE_VARVE, "snapshots", &node));
    assert_ok(views_lookup(views, other, node.attr.id, "c", &node));
    assert_ok(views_lookup(views, (struct caller){0}, NODE_SNAPSHOTS, "c", &node));
    views_close(views);
    view_numbers_close(rules.numbers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_each_time_and_spelling_keeps_its_own_number),
        FS_TEST(test_number_is_reused_only_by_a_later_mount),
        FS_TEST(test_other_users_cannot_take_the_last_numbers),
        FS_TEST(test_view_opens_when_its_number_cannot_be_stored),
        FS_TEST(test_store_that_takes_no_writes_opens_a_view_for_every_second_of_a_day),
    };
    return RUN_TESTS(tests);
}
