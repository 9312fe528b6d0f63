/* Keys, columns and numbers as words of a command. docs/tables.md has the spelling. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "base/vec.h"

/* Owns the bytes that words stand for. Start it zeroed. */
struct words {
    VEC(uint8_t *) copies;
};

void words_free(struct words *words); /* Leaves it ready for more. */

char *words_copy(struct words *words, const char *word); /* NULL if there is no memory. */

/* Undoes the escapes of output_bytes, \xNN and \\. Any other backslash is an error. */
int words_unescape(struct words *words, const char *word, vv_slice *out, vv_error *err);

/* A row key: the same, or else what words_print_bare prints. */
int words_row(struct words *words, const char *word, vv_slice *out, vv_error *err);

/* The same for the start of a key, which may be empty. */
int words_prefix(struct words *words, const char *word, vv_slice *out, vv_error *err);

/* The same for an end of a range, where "%" too stands for an open one. */
int words_bound(struct words *words, const char *word, vv_slice *out, vv_error *err);

/* FAMILY:QUALIFIER. Leaves out->row alone. */
int words_column(struct words *words, const struct varve_schema *schema, const char *word,
                 struct varve_column *out, vv_error *err);

/* Likewise and returns 1; or, for just a FAMILY, sets only out->family and returns 0. */
int words_family_or_column(struct words *words, const struct varve_schema *schema, const char *word,
                           struct varve_column *out, vv_error *err);

/* A whole number in decimal, within both bounds. `what` names it in the error, as in "--limit". */
int words_number(const char *word, const char *what, int64_t min, int64_t max, int64_t *out,
                 vv_error *err);
int words_version(const char *word, int64_t *out, vv_error *err);
int words_version_count(const char *word, uint32_t *out, vv_error *err); /* Perhaps "all". */

#define WORDS_TESTS "=, !=, <, <=, >, >=, ^= (starts with) or *= (contains)"

/* Returns the length of the test that `word` starts with, or 0. */
size_t words_test(const char *word, enum varve_test *out);

/* These two print to standard output what every function above reads back. */
int words_print_row(vv_slice row, vv_error *err);
int words_print_qualifier(vv_slice qualifier, vv_error *err);

/* Prints a row key as a word that xargs, `read` and an unquoted variable all leave as it is. */
void words_print_bare(vv_slice row);
