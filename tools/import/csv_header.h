/* Finds the header of a CSV file, and its separator, by looking for a line that some separator
 * splits into the names that --key gives. */
#pragma once

#include "tools/import/delimited.h"
#include "tools/import/import_options.h"

/* Start it zeroed, and free `names`. */
struct header {
    struct fields names;
    uint64_t line;  /* 0 if the names are those of --columns. */
    bool has_title; /* Some text above it was passed over. */
    bool has_quotes;
    bool starts_with_quote;
    /* The line may really be a row. It counts as a header only if rows follow, and each has a
     * number in `key_field`. */
    bool is_guessed;
    size_t key_field;
};

/* Leaves the zeroed `reader` ready for the first row. */
int header_read(struct source *source, const struct import_options *options,
                struct delimited *reader, struct header *out, vv_error *err);

int header_refuse(const struct header *header, vv_error *err); /* Fails, since it may be a row. */
