#include <unistd.h>

#include "tools/commands.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/import/csv_writer.h"
#include "tools/import/format.h"
#include "tools/table/cell_line.h"
#include "tools/table/selection.h"

static const struct flag cells_flag = {"cells", 0, NULL,
                                       "CSV or TSV with a line for each version of each cell"};
static const struct flag raw_flag = {"raw", 0, NULL,
                                     "leave formulas as they are; not for a spreadsheet"};

struct export {
    const struct varve_schema *schema;
    struct csv_writer *sheet; /* NULL for JSON Lines. */
    struct progress progress;
};

static int export_cell(void *context, const struct varve_cell *cell, vv_error *err) {
    struct export *const job = context;
    progress_finish_item(&job->progress,
                         cell->column.row.len + cell->column.qualifier.len + cell->value.len);
    return job->sheet ? csv_writer_add(job->sheet, cell, err)
                      : cell_line_print_json(job->schema, cell, err);
}

static int export_selection(const struct session *s, const struct arguments *arguments,
                            struct selection *selection, vv_error *err) {
    enum format format;
    if (format_parse(arguments, &export_format_flag, &format, err) < 0) return vv_error_code(err);
    const struct sheet_style style = {
        .separator = format == FORMAT_TSV ? '\t' : ',',
        .is_by_cell = format == FORMAT_JSONL || arguments_find(arguments, &cells_flag) ||
                      selection->query.versions > 1,
        .is_escaped = isatty(STDOUT_FILENO),
        .is_raw = arguments_find(arguments, &raw_flag),
    };
    if (style.is_by_cell && !selection->query.versions) {
        selection->query.versions = VARVE_ALL_VERSIONS;
    }
    struct export job = {.schema = s->schema};
    if (format != FORMAT_JSONL && csv_writer_new(s->schema, style, &job.sheet, err) < 0) {
        return vv_error_code(err);
    }
    /* On one screen, the progress would cut into the lines. */
    if (!style.is_escaped) {
        job.progress = progress_start("exporting", "cells", (struct amount){0});
    }
    int rc = selection_scan(s, selection, export_cell, &job, err);
    if (rc == 0 && job.sheet) rc = csv_writer_finish(job.sheet, err);
    progress_end(&job.progress);
    if (rc == 0 && job.sheet && csv_writer_has_binary(job.sheet))
        output_notice("some cells are not UTF-8, so import this with --encoding binary");
    csv_writer_free(job.sheet);
    return rc;
}

static int export_table(struct session *s, const struct arguments *arguments, vv_error *err) {
    struct selection selection = {0};
    int rc = selection_parse(s, arguments, &selection, err);
    if (rc == 0) rc = export_selection(s, arguments, &selection, err);
    selection_free(&selection);
    return rc;
}

static int run(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_READ, export_table, err);
}

const struct command table_export_command = {
    .name = "table",
    .action = "export",
    .operands = {"TARGET", "TABLE"},
    .takes_data = true,
    .flags = {&export_format_flag, &cells_flag, &raw_flag, SELECTION_ROW_FLAGS,
              SELECTION_CELL_FLAGS},
    .summary = "print a table as CSV, TSV or JSON Lines",
    .details =
        "Prints the table as of one instant. CSV, the default, and TSV have a line for each row,\n"
        "with its newest values, and an apostrophe before whatever a spreadsheet could run as a\n"
        "formula. JSON Lines has every version of every cell, byte for byte.",
    .example = "varve table export ~/work readings --format jsonl --at yesterday > readings.jsonl",
    .run = run,
};
