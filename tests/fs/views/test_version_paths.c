/* What .versions remembers of its nodes. */
#include "fs/views/version_paths.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define CAPACITY (16 * VV_KIB)

enum {
    MANY = 2000
};

static uint64_t add_and_release(struct version_path *parent, const char *name) {
    struct version_path *const node = version_path_add(parent, name, (struct fs_ref){0});
    assert_non_null(node);
    const uint64_t id = node->id;
    version_path_release(node);
    return id;
}

static bool is_remembered(const struct version_path *root, uint64_t id) {
    struct version_path *const node = version_path_find(root, id);
    version_path_release(node);
    return node != NULL;
}

static void test_only_what_is_unused_is_forgotten_and_comes_back_alike(void **state) {
    (void)state;
    struct version_path *root = NULL;
    assert_ok(version_paths_open(CAPACITY, &root, &test_error));
    const uint64_t unused = add_and_release(root, "unused");
    struct version_path *const above = version_path_add(root, "above", (struct fs_ref){0});
    assert_non_null(above);
    const uint64_t above_id = above->id;
    struct version_path *const dir = version_path_add(above, "dir", (struct fs_ref){0});
    assert_non_null(dir);
    version_path_release(above);

    for (int i = 0; i < MANY; i++) add_and_release(dir, path_format("%d", i).text);
    assert_true(cache_used_bytes(root->cache) <= CAPACITY);
    assert_true(is_remembered(root, above_id));
    assert_false(is_remembered(root, unused));
    assert_int_equal(add_and_release(root, "unused"), unused);

    struct buf space = {0};
    assert_string_equal(version_path_text(dir, "name", &space), "above/dir/name");
    buf_free(&space);
    version_path_release(dir);
    version_paths_close(root);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_what_is_unused_is_forgotten_and_comes_back_alike),
    };
    return RUN_TESTS(tests);
}
