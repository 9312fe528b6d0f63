/* The flags that choose a table's cells, and the scan that they describe. */
#pragma once

#include "tools/table/session.h"
#include "tools/table/words.h"

extern const struct flag selection_prefix_flag;
extern const struct flag selection_from_flag;
extern const struct flag selection_to_flag;
extern const struct flag selection_reverse_flag;
extern const struct flag selection_limit_flag;
extern const struct flag selection_column_flag;
extern const struct flag selection_versions_flag;
extern const struct flag selection_version_flag;
extern const struct flag selection_min_version_flag;
extern const struct flag selection_max_version_flag;
extern const struct flag selection_value_flag;

/* For a command's `flags`. It may take any part of them. */
#define SELECTION_ROW_FLAGS                                                                        \
    &selection_prefix_flag, &selection_from_flag, &selection_to_flag, &selection_reverse_flag,     \
        &selection_limit_flag
#define SELECTION_CELL_FLAGS                                                                       \
    &selection_column_flag, &selection_versions_flag, &selection_version_flag,                     \
        &selection_min_version_flag, &selection_max_version_flag, &selection_value_flag,           \
        &session_at_flag

/* Start it zeroed. */
struct selection {
    struct varve_query query; /* `versions` stays 0 unless --versions is given. */
    bool is_empty;            /* --limit 0, which a query cannot say. */
    VEC(struct varve_column) columns;
    struct words words;
};

/* `out` is for selection_free whatever the outcome. */
int selection_parse(const struct session *s, const struct arguments *arguments,
                    struct selection *out, vv_error *err);
void selection_free(struct selection *selection);

/* Selects a FAMILY or a FAMILY:QUALIFIER too. */
int selection_add(struct selection *selection, const struct varve_schema *schema, const char *word,
                  vv_error *err);

/* Visits each selected cell, with its bytes in `value` even if it is a blob. Stops at a visitor's
 * failure. */
typedef int selection_visitor(void *context, const struct varve_cell *cell, vv_error *err);
int selection_scan(const struct session *s, const struct selection *selection,
                   selection_visitor *visit, void *context, vv_error *err);
