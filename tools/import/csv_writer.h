/* Cells as CSV or TSV on standard output, safe to open in a spreadsheet. */
#ifndef VARVE_TOOLS_IMPORT_CSV_WRITER_H
#define VARVE_TOOLS_IMPORT_CSV_WRITER_H

#include "base/error.h"

struct sheet_style {
    uint8_t separator;
    bool is_by_cell; /* A line for each cell, with its version. Otherwise, one for each row. */
    bool is_raw;     /* Formulas are not guarded. */
    bool is_escaped; /* So that no cell can steer a terminal. */
};

struct csv_writer;

int csv_writer_new(const struct varve_schema *schema, struct sheet_style style,
                   struct csv_writer **out, vv_error *err);
void csv_writer_free(struct csv_writer *w); /* Accepts NULL. */

/* Takes cells as a scan yields them. Rows wait in a temporary file until the last has come, since
 * any may add a column to the header. */
int csv_writer_add(struct csv_writer *w, const struct varve_cell *cell, vv_error *err);
int csv_writer_finish(struct csv_writer *w, vv_error *err);

bool csv_writer_has_binary(const struct csv_writer *w); /* It wrote what is not UTF-8. */

#endif
