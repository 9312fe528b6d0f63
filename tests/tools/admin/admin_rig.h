/* What the tests of an operator's commands share, besides tests/tools/cli.h. */
#pragma once

#include "tests/tools/cli.h"

/* Bytes that do not compress, and take a blob. */
void noise_write(const char *path, uint64_t seed);
void assert_noise(const char *path, uint64_t seed);

struct path first_match(const char *pattern); /* Fails the test if there is none. */
void flip_middle_byte(const char *path);

/* The first object of an array whose field has that value. */
const json_t *row_with(const json_t *rows, const char *key, const char *value);

/* Changes with every change to the directory or a file in it. The caller frees it. */
char *describe_files(const char *dir);
void assert_files_unchanged(const char *dir, char *before); /* Frees `before`. */
