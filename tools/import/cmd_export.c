/* `varve table export`. */
#include <csv.h>
#include <ctype.h>
#include <jansson.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/import/fields.h"
#include "tools/import/format.h"
#include "tools/import/formulas.h"
#include "tools/import/spool.h"
#include "tools/table/cell_line.h"
#include "tools/table/selection.h"

/* ---- CSV and TSV that are safe to open in a spreadsheet ---- */

struct csv_style {
    uint8_t separator;
    bool is_by_cell; /* A line for each cell, with its version. Otherwise, one for each row. */
    bool is_raw;     /* Formulas are not guarded. */
    bool is_escaped; /* So that no cell can steer a terminal. */
};

enum {
    MAX_COLUMNS = 16384, /* As in a spreadsheet, the key's included. */
    MAX_HEADER_MIB = 16,
};

struct csv_writer {
    const struct varve_schema *schema;
    struct csv_style style;
    bool has_header;
    bool is_within_line;
    bool has_binary;
    struct buf guarded;
    struct buf text;

    VEC(struct varve_column) columns; /* In the order of a scan. */
    struct arena qualifiers;
    size_t likely_column; /* The one after the last cell's. */
    struct spool cells;
};

static int csv_writer_new(const struct varve_schema *schema, struct csv_style style,
                          struct csv_writer **out, vv_error *err) {
    struct csv_writer *const w = calloc(1, sizeof *w);
    if (!w) return vv_fail_memory(err);
    w->schema = schema;
    w->style = style;
    *out = w;
    return 0;
}

/* Accepts NULL. */
static void csv_writer_free(struct csv_writer *w) {
    if (!w) return;
    buf_free(&w->guarded);
    buf_free(&w->text);
    VEC_FREE(&w->columns);
    arena_free(&w->qualifiers);
    spool_free(&w->cells);
    free(w);
}

/* ---- Fields ---- */

static bool needs_quotes(vv_slice field) {
    for (size_t i = 0; i < field.len; i++) {
        const uint8_t byte = field.ptr[i];
        if (byte < ' ' || byte == '"' || byte == ',' || byte == ';') return true;
    }
    return name_trim(field).len < field.len;
}

static bool is_utf8(vv_slice field) {
    size_t at = 0;
    while (at < field.len && isascii(field.ptr[at])) at++;
    if (at == field.len) return true;
    json_t *const string = json_stringn((const char *)field.ptr, field.len);
    const bool is_valid = string != NULL;
    json_decref(string);
    return is_valid;
}

static void print_field(struct csv_writer *w, vv_slice field) {
    const struct field_position position = {.separator = w->style.separator,
                                            .starts_line = !w->is_within_line};
    w->is_within_line = true;
    if (!w->style.is_raw && !w->guarded.failed) {
        buf_clear(&w->guarded);
        formula_guard(field, position, &w->guarded);
        field = buf_slice(&w->guarded);
    }
    if (field.len == 0 || w->guarded.failed) return;
    char *const shown = w->style.is_escaped ? output_escape(field) : NULL;
    if (w->style.is_escaped && !shown) {
        w->guarded.failed = true;
        return;
    }
    if (shown) field = slice_of_string(shown);
    w->has_binary = w->has_binary || !is_utf8(field);
    if (needs_quotes(field)) {
        csv_fwrite(stdout, field.ptr, field.len);
    } else {
        fwrite(field.ptr, 1, field.len, stdout);
    }
    free(shown);
}

static void print_next_field(struct csv_writer *w, vv_slice field) {
    putchar_unlocked(w->style.separator);
    print_field(w, field);
}

static int end_line(struct csv_writer *w, vv_error *err) {
    w->is_within_line = false;
    putchar_unlocked('\n');
    return buf_check(&w->guarded, err) < 0 ? vv_error_code(err) : output_check(err);
}

static vv_slice family_name(const struct csv_writer *w, const struct varve_column *column) {
    return slice_of_string(w->schema->families[column->family].name);
}

static int print_header(struct csv_writer *w, vv_error *err) {
    if (w->has_header) return 0;
    w->has_header = true;
    print_field(w, slice_of_string(cell_field_names[CELL_FIELD_ROW]));
    for (size_t i = CELL_FIELD_ROW + 1; w->style.is_by_cell && i < CELL_FIELD_COUNT; i++) {
        print_next_field(w, slice_of_string(cell_field_names[i]));
    }
    for (size_t i = 0; i < w->columns.len; i++) {
        buf_set(&w->text, family_name(w, &w->columns.at[i]));
        buf_put_u8(&w->text, ':');
        buf_put(&w->text, w->columns.at[i].qualifier);
        if (buf_check(&w->text, err) < 0) return vv_error_code(err);
        print_next_field(w, buf_slice(&w->text));
    }
    return end_line(w, err);
}

static int print_cell(struct csv_writer *w, const struct varve_cell *cell, vv_error *err) {
    if (print_header(w, err) < 0) return vv_error_code(err);
    print_field(w, cell->column.row);
    print_next_field(w, family_name(w, &cell->column));
    print_next_field(w, cell->column.qualifier);
    printf("%c%" PRId64, w->style.separator, cell->version);
    print_next_field(w, cell->value);
    return end_line(w, err);
}

/* ---- Rows ---- */

static int compare_columns(const struct varve_column *a, const struct varve_column *b) {
    return a->family != b->family ? VV_ORDER(a->family, b->family)
                                  : slice_compare(a->qualifier, b->qualifier);
}

/* Returns whether the column is known, and either way where it belongs. */
static bool find_column(struct csv_writer *w, const struct varve_column *column, size_t *at) {
    size_t low = 0;
    size_t high = w->columns.len;
    for (*at = w->likely_column < high ? w->likely_column : 0; low < high; *at = (low + high) / 2) {
        const int order = compare_columns(column, &w->columns.at[*at]);
        if (order == 0) {
            w->likely_column = *at + 1;
            return true;
        }
        if (order < 0) high = *at;
        if (order > 0) low = *at + 1;
    }
    return false;
}

static int learn_column(struct csv_writer *w, const struct varve_column *column, vv_error *err) {
    size_t at;
    if (find_column(w, column, &at)) return 0;
    if (w->columns.len + 1 == MAX_COLUMNS || w->qualifiers.used_bytes > MAX_HEADER_MIB * VV_MIB) {
        return vv_fail(err, -E2BIG,
                       "the header would be over the limit of %d columns or %d MiB; give --cells, "
                       "--column or --format jsonl",
                       MAX_COLUMNS, MAX_HEADER_MIB);
    }
    uint8_t *room = arena_alloc(&w->qualifiers, column->qualifier.len + 1);
    if (!room || !VEC_RESERVE(&w->columns, w->columns.len + 1)) return vv_fail_memory(err);
    struct varve_column *const position = &w->columns.at[at];
    memmove(position + 1, position, (w->columns.len++ - at) * sizeof *position);
    *position = (struct varve_column){.family = column->family,
                                      .qualifier = slice_copy_to(&room, column->qualifier)};
    return 0;
}

/* Takes cells as a scan yields them. Rows wait in a temporary file until the last has come, since
 * any may add a column to the header. */
static int csv_writer_add(struct csv_writer *w, const struct varve_cell *cell, vv_error *err) {
    if (w->style.is_by_cell) return print_cell(w, cell, err);
    if (learn_column(w, &cell->column, err) < 0) return vv_error_code(err);
    const struct spooled_cell kept = {0, cell->column, VARVE_AUTO_VERSION, cell->value};
    return spool_put(&w->cells, &kept, err);
}

/* Prints the row of *cell. Returns 1 and the next row's first cell, or 0 at the end. */
static int print_row(struct csv_writer *w, struct spooled_cell *cell, vv_error *err) {
    buf_set(&w->text, cell->column.row);
    if (buf_check(&w->text, err) < 0) return vv_error_code(err);
    print_field(w, cell->column.row);
    size_t printed = 0;
    int rc;
    do {
        size_t at;
        const bool is_known = find_column(w, &cell->column, &at);
        VV_ASSERT(is_known && at >= printed);
        for (; printed <= at; printed++) putchar_unlocked(w->style.separator);
        if (cell->value.len == 0) fputs("\"\"", stdout); /* Unlike a missing cell. */
        print_field(w, cell->value);
        rc = spool_next(&w->cells, cell, err);
    } while (rc > 0 && slice_equal(cell->column.row, buf_slice(&w->text)));
    if (rc < 0) return rc;
    for (; printed < w->columns.len; printed++) putchar_unlocked(w->style.separator);
    return end_line(w, err) < 0 ? vv_error_code(err) : rc;
}

/* It wrote what is not UTF-8. */
static bool csv_writer_has_binary(const struct csv_writer *w) {
    return w->has_binary;
}

static int csv_writer_finish(struct csv_writer *w, vv_error *err) {
    if (spool_finish(&w->cells, err) < 0 || print_header(w, err) < 0) return vv_error_code(err);
    struct spooled_cell cell;
    int rc = spool_next(&w->cells, &cell, err);
    while (rc > 0) rc = print_row(w, &cell, err);
    return rc;
}

/* ---- The command ---- */

static const struct flag cells_flag = {"cells", 0, NULL,
                                       "CSV or TSV with a line for each version of each cell"};
static const struct flag raw_flag = {"raw", 0, NULL,
                                     "leave formulas as they are; not for a spreadsheet"};

struct export {
    const struct varve_schema *schema;
    struct csv_writer *csv; /* NULL for JSON Lines. */
    struct progress progress;
};

static int export_cell(void *context, const struct varve_cell *cell, vv_error *err) {
    struct export *const job = context;
    progress_finish_item(&job->progress,
                         cell->column.row.len + cell->column.qualifier.len + cell->value.len);
    return job->csv ? csv_writer_add(job->csv, cell, err)
                    : cell_line_print_json(job->schema, cell, err);
}

static int export_selection(const struct session *s, const struct arguments *arguments,
                            struct selection *selection, vv_error *err) {
    enum format format;
    if (format_parse(arguments, &export_format_flag, &format, err) < 0) return vv_error_code(err);
    const struct csv_style style = {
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
    if (format != FORMAT_JSONL && csv_writer_new(s->schema, style, &job.csv, err) < 0) {
        return vv_error_code(err);
    }
    /* On one screen, the progress would cut into the lines. */
    if (!style.is_escaped) {
        progress_start_counting(&job.progress, "exporting", "cells", (struct amount){0});
    }
    int rc = selection_scan(s, selection, export_cell, &job, err);
    if (rc == 0 && job.csv) rc = csv_writer_finish(job.csv, err);
    progress_end(&job.progress);
    if (rc == 0 && job.csv && csv_writer_has_binary(job.csv))
        output_notice("some cells are not UTF-8, so import this with --encoding binary");
    csv_writer_free(job.csv);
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
