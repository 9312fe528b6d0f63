/* The text format of PostgreSQL's COPY: no quotes, \N for NULL, and backslash escapes. */
#ifndef VARVE_TOOLS_IMPORT_COPY_TEXT_H
#define VARVE_TOOLS_IMPORT_COPY_TEXT_H

#include "tools/import/fields.h"

/* Adds a line's fields to `record`. Returns 1 if the record is complete, or 0 if it goes on in the
 * next line, for which `continues` is then set. -EINVAL for a backslash that escapes nothing. */
int copy_text_split(vv_slice line, uint8_t separator, bool continues, struct fields *record,
                    vv_error *err);

bool copy_text_is_end(vv_slice line); /* The line "\.", which follows the last record. */

/* What the backslashes in a field of CSV or TSV say about the file, from the weakest sign up. */
enum copy_text_sign {
    COPY_TEXT_NO_SIGN,
    COPY_TEXT_ESCAPES,   /* Each starts an escape that COPY writes. */
    COPY_TEXT_RULED_OUT, /* One does not. */
    COPY_TEXT_NULL,
};

enum copy_text_sign copy_text_judge(vv_slice field);

#endif
