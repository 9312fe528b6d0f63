/* Keeps a spreadsheet from running an exported field: an apostrophe goes before whatever could
 * start a formula. A spreadsheet that expects another separator cuts fields up, quoted or not, so a
 * formula can also start in the middle of a field. */
#pragma once

#include "base/buf.h"

struct field_position {
    uint8_t separator; /* The file's. */
    bool starts_line;
};

/* These two append to `out`, and each undoes the other. */
void formula_guard(vv_slice field, struct field_position position, struct buf *out);
void formula_unguard(vv_slice field, struct field_position position, struct buf *out);
