/* Reads the records of CSV and its kin, with libcsv, and those of PostgreSQL's COPY. */
#pragma once

#include <csv.h>

#include "tools/import/fields.h"
#include "tools/import/source.h"

struct dialect {
    uint8_t separator;
    bool trims; /* Spaces around a field, and outside its quotes, are not part of it. */
    bool has_no_quotes;
    bool is_copy_text;     /* Then quotes and spaces are text, whatever the two above say. */
    bool has_empty_values; /* "" is an empty value. Otherwise it is none, like an empty field. */
    bool has_blank_keys;   /* A row is not blank if its first field has so much as a space. */
};

struct delimited {
    struct fields record;
    uint64_t line;       /* Where that starts. */
    bool follows_blank;  /* Lines with nothing but spaces and separators came just before it. */
    bool is_padded;      /* Its first line has separators, and a space after each. */
    vv_slice last_text;  /* Its last line, as it is in the file. */
    bool has_bare_quote; /* Within a field that is not quoted. */

    struct source *source;
    struct dialect dialect;
    struct csv_parser parser;
    bool is_complete;
};

/* `d` starts zeroed. This may be called again, and goes on from the source's next line. */
void delimited_start(struct delimited *d, struct source *source, struct dialect dialect);

/* Returns 1 for a record that is not blank, or 0 at the end. -EINVAL is for misplaced quotes
 * or backslashes. */
int delimited_next(struct delimited *d, vv_error *err);
void delimited_free(struct delimited *d);

/* What the backslashes in a field of CSV or TSV say about the file, from the weakest sign up. */
enum copy_text_sign {
    COPY_TEXT_NO_SIGN,
    COPY_TEXT_ESCAPES,   /* Each starts an escape that COPY writes. */
    COPY_TEXT_RULED_OUT, /* One does not. */
    COPY_TEXT_NULL,
};

enum copy_text_sign copy_text_judge(vv_slice field);
