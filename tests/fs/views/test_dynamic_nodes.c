/* What .versions remembers of its nodes. */
#include "fs/views/dynamic_nodes.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define CAPACITY (16 * VV_KIB)

enum {
    MANY = 2000
};

static uint64_t add_and_release(struct dynamic_node *parent, const char *name) {
    struct dynamic_node *const node = dynamic_node_add(parent, DYNAMIC_PATH, name, NO_FILE);
    assert_non_null(node);
    const uint64_t id = node->id;
    dynamic_node_release(node);
    return id;
}

static bool is_remembered(const struct dynamic_node *root, uint64_t id) {
    struct dynamic_node *const node = dynamic_node_find(root, id);
    dynamic_node_release(node);
    return node != NULL;
}

static void test_only_what_is_unused_is_forgotten_and_comes_back_alike(void **state) {
    (void)state;
    struct dynamic_node *root = NULL;
    assert_ok(dynamic_nodes_open(CAPACITY, &root, &test_error));
    const uint64_t unused = add_and_release(root, "unused");
    struct dynamic_node *const above = dynamic_node_add(root, DYNAMIC_PATH, "above", NO_FILE);
    assert_non_null(above);
    const uint64_t above_id = above->id;
    struct dynamic_node *const dir = dynamic_node_add(above, DYNAMIC_PATH, "dir", NO_FILE);
    assert_non_null(dir);
    dynamic_node_release(above);

    for (int i = 0; i < MANY; i++) add_and_release(dir, path_format("%d", i).text);
    assert_true(cache_used_bytes(root->cache) <= CAPACITY);
    assert_true(is_remembered(root, above_id));
    assert_false(is_remembered(root, unused));
    assert_int_equal(add_and_release(root, "unused"), unused);

    struct buf space = {0};
    assert_string_equal(dynamic_node_path(dir, "name", &space), "above/dir/name");
    buf_free(&space);
    dynamic_node_release(dir);
    dynamic_nodes_close(root);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_what_is_unused_is_forgotten_and_comes_back_alike),
    };
    return RUN_TESTS(tests);
}
