/* What the flags of an import ask for. It borrows from them. */
#pragma once

#include "tools/import/field_times.h"
#include "tools/import/fields.h"
#include "tools/import/format.h"
#include "tools/import/row_keys.h"
#include "tools/table/words.h"

enum import_flag {
    IMPORT_KEY,
    IMPORT_KEY_SEPARATOR,
    IMPORT_FAMILY,
    IMPORT_MAP,
    IMPORT_SKIP,
    IMPORT_VERSION_COLUMN,
    IMPORT_VERSION_UNIT,
    IMPORT_DATE_ORDER,
    IMPORT_ENCODING,
    IMPORT_SEPARATOR,
    IMPORT_HEADER_LINE,
    IMPORT_COLUMNS,
    IMPORT_TRIM,
    IMPORT_KEEP_CASE,
    IMPORT_QUOTES,
    IMPORT_NO_QUOTES,
    IMPORT_AS_IS,
    IMPORT_FLAG_COUNT,
};

extern const struct flag import_flags[IMPORT_FLAG_COUNT];

/* A --map or a --skip. */
struct rule {
    vv_slice column;
    vv_slice family; /* Empty to skip it. */
    bool has_qualifier;
    vv_slice qualifier;
};

/* Whatever was not given is zero or empty, unless it has a default. */
struct import_options {
    enum format format;
    const char *encoding;
    uint8_t separator;
    uint64_t header_line;
    struct fields columns;
    bool trims;
    bool keeps_case;
    bool has_quotes;
    bool has_no_quotes;
    bool is_as_is;

    struct key_recipe key;
    vv_slice family;
    vv_slice version_column;
    enum number_unit version_unit;
    struct date_style dates;
    VEC(struct rule) rules;
    struct words words;
};

/* `out` starts zeroed, and is for import_options_free whatever the outcome. */
int import_options_parse(const struct arguments *arguments, struct import_options *out,
                         vv_error *err);
void import_options_free(struct import_options *options);
