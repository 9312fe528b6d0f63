/* Imports into "store", in cli.h's folder. Any surprise fails the test. */
#pragma once

#include "tests/tools/history/history_rig.h"

int import_setup(void **state); /* cli_setup, and makes the store. */

#define IMPORT_TEST(test) cmocka_unit_test_setup_teardown(test, import_setup, cli_teardown)

/* Writes `content` to the file "in" and imports it, with `flags` as a shell reads them. Returns
 * what the command reported. Every text here is good until the next call. */
const char *import(const char *table, const char *content, const char *flags);

/* The same must fail, in one line that has `words`. */
void assert_not_imported(const char *table, const char *content, const char *flags,
                         const char *words);

/* For any other failing script, such as one with a pipe. */
void assert_script_fails(const char *script, const char *words);

/* A line of "row column value" for each cell, or of "row column version value" for each version. */
const char *cells_of(const char *table);
const char *versions_of(const char *table);
