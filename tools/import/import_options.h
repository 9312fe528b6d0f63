/* What the flags of an import ask for. It borrows from them. */
#ifndef VARVE_TOOLS_IMPORT_IMPORT_OPTIONS_H
#define VARVE_TOOLS_IMPORT_IMPORT_OPTIONS_H

#include "tools/import/field_times.h"
#include "tools/import/fields.h"
#include "tools/import/format.h"
#include "tools/import/row_keys.h"
#include "tools/table/words.h"

enum plan_flag {
    PLAN_KEY,
    PLAN_KEY_SEPARATOR,
    PLAN_FAMILY,
    PLAN_MAP,
    PLAN_SKIP,
    PLAN_VERSION_COLUMN,
    PLAN_VERSION_UNIT,
    PLAN_DATE_ORDER,
    PLAN_ENCODING,
    PLAN_SEPARATOR,
    PLAN_HEADER_LINE,
    PLAN_COLUMNS,
    PLAN_TRIM,
    PLAN_KEEP_CASE,
    PLAN_QUOTES,
    PLAN_NO_QUOTES,
    PLAN_AS_IS,
    PLAN_FLAG_COUNT,
};

extern const struct flag plan_flags[PLAN_FLAG_COUNT];

/* A --map or a --skip. */
struct rule {
    vv_slice column;
    vv_slice family; /* Empty to skip it. */
    bool has_qualifier;
    vv_slice qualifier;
};

/* Whatever was not given is zero or empty, unless it has a default. */
struct plan {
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

/* `out` starts zeroed, and is for plan_free whatever the outcome. */
int plan_parse(const struct arguments *arguments, struct plan *out, vv_error *err);
void plan_free(struct plan *plan);

#endif
