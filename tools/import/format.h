/* The kinds of file that tables are imported from and exported to. */
#pragma once

#include "tools/common/command.h"

enum format {
    FORMAT_UNSTATED,
    FORMAT_CSV,
    FORMAT_TSV,
    FORMAT_JSONL,
    FORMAT_POSTGRES, /* Only for imports. */
};

/* The columns of a file that has one cell in each record. */
enum cell_field {
    CELL_FIELD_ROW,
    CELL_FIELD_FAMILY,
    CELL_FIELD_QUALIFIER,
    CELL_FIELD_VERSION,
    CELL_FIELD_VALUE,
    CELL_FIELD_COUNT,
};

extern const char *const cell_field_names[CELL_FIELD_COUNT];
extern const struct flag export_format_flag;
extern const struct flag import_format_flag;

/* `flag` is one of those two. */
int format_parse(const struct arguments *arguments, const struct flag *flag, enum format *out,
                 vv_error *err);
