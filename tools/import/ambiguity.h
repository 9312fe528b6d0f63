/* Detects CSV or TSV that parses, but could have been meant another way: quotes that may
 * be text, and backslashes that may be escapes. One line may settle another, so some of that is
 * known only at the end of the file. */
#pragma once

#include "tools/import/delimited.h"

/* Start it zeroed, but for the first four. */
struct ambiguity {
    size_t width; /* The header's fields. */
    bool checks_quotes;
    bool checks_backslashes;
    bool may_quote_all; /* The header has quotes. */

    uint64_t joined_line; /* The first record that could be several rows, */
    uint64_t joined_end;  /* and its last line. */
    bool has_line_breaks; /* Another record could not, so the writer does quote line breaks. */
    uint64_t quoted_line; /* The first with a quoted field, */
    uint64_t bare_line;   /* and with a quote within an unquoted one. */
    enum copy_text_sign escapes;
    uint64_t escape_line;
};

/* Looks at the reader's record. A failure names the line. */
int ambiguity_check_row(struct ambiguity *a, const struct delimited *reader, vv_error *err);

int ambiguity_check_file(const struct ambiguity *a, vv_error *err);
