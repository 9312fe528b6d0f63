/* Temporary folders, paths and whole files. Any failure fails the test. */
#pragma once

#include <limits.h>

#include "base/buf.h"

/* Passed by value, so that a path can be made in place: stat(path_join(dir, "a").text, &st). */
struct path {
    char text[PATH_MAX];
};

struct path path_format(const char *format, ...) VV_PRINTF(1, 2);
struct path path_join(const char *folder, const char *name);

/* Makes an empty folder under TMPDIR. The path is absolute, and has no symbolic link in it. */
struct path temp_folder_new(void);

/* Removes a file or a whole tree, and never enters another filesystem. */
void tree_remove(const char *path);

/* cmocka fixtures whose state is the name, a char *, of a new temporary folder. */
int temp_folder_setup(void **state);
int temp_folder_teardown(void **state);

#define FOLDER_TEST(test)                                                                          \
    cmocka_unit_test_setup_teardown(test, temp_folder_setup, temp_folder_teardown)

void file_write(const char *path, vv_slice content); /* Creates or truncates. */

/* The caller frees the buffer. A NUL follows its content. */
struct buf file_read(const char *path);

void assert_file_holds(const char *path, vv_slice content);
