#include "tests/tools/admin/admin_rig.h"

#include <glob.h>
#include <stdlib.h>

#include "tests/support/rng.h"

static vv_slice noise(uint64_t seed) {
    static uint8_t bytes[20000];
    rng_fill(&(struct rng){seed}, bytes, sizeof bytes);
    return slice_of(bytes, sizeof bytes);
}

void noise_write(const char *path, uint64_t seed) {
    file_write(path, noise(seed));
}

void assert_noise(const char *path, uint64_t seed) {
    assert_file_holds(path, noise(seed));
}

struct path first_match(const char *pattern) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0) test_fail("nothing matches %s", pattern);
    const struct path path = path_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

void flip_middle_byte(const char *path) {
    struct buf content = file_read(path);
    content.ptr[content.len / 2] ^= 1;
    file_write(path, buf_slice(&content));
    buf_free(&content);
}

const json_t *row_with(const json_t *rows, const char *key, const char *value) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *const found = json_string_value(json_object_get(json_array_get(rows, i), key));
        if (found && strcmp(found, value) == 0) return json_array_get(rows, i);
    }
    test_fail("no row has %s \"%s\"", key, value);
}

char *describe_files(const char *dir) {
    char *const listing = strdup(cli_ok(ARGV("find", dir, "-printf", "%p %s %C@\n"))->out);
    assert_non_null(listing);
    return listing;
}

void assert_files_unchanged(const char *dir, char *before) {
    char *const after = describe_files(dir);
    assert_string_equal(after, before);
    free(before);
    free(after);
}
