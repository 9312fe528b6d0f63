/* The commands that read cells. */
#include <unistd.h>

#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/table/cell_line.h"
#include "tools/table/selection.h"

static const struct flag row_flag = {"row", 0, "ROW", "this row too; may be repeated"};
static const struct flag raw_flag = {"raw", 0, NULL, "print just one cell's bytes"};
static const struct flag cells_flag = {"cells", 0, NULL, "count cells rather than rows"};

struct printer {
    const struct varve_schema *schema;
    int (*print)(const struct varve_schema *schema, const struct varve_cell *cell, vv_error *err);
    bool has_printed;
};

static int print_raw(const struct varve_schema *schema, const struct varve_cell *cell,
                     vv_error *err) {
    (void)schema;
    if (isatty(STDOUT_FILENO)) {
        if (output_bytes(cell->value, err) < 0) return vv_error_code(err);
        putchar('\n');
    } else if (cell->value.len > 0) {
        fwrite(cell->value.ptr, 1, cell->value.len, stdout);
    }
    return output_check(err);
}

static struct printer printer_for(const struct session *s, const struct arguments *arguments) {
    struct printer printer = {.schema = s->schema, .print = cell_line_print};
    if (arguments_find(arguments, &json_flag)) printer.print = cell_line_print_json;
    if (arguments_find(arguments, &raw_flag)) printer.print = print_raw;
    return printer;
}

static int print_cell(void *context, const struct varve_cell *cell, vv_error *err) {
    struct printer *const printer = context;
    printer->has_printed = true;
    return printer->print(printer->schema, cell, err);
}

static int scan(struct session *s, const struct arguments *arguments, vv_error *err) {
    struct printer printer = printer_for(s, arguments);
    struct selection selection = {0};
    int rc = selection_parse(s, arguments, &selection, err);
    if (rc == 0) rc = selection_scan(s, &selection, print_cell, &printer, err);
    selection_free(&selection);
    return rc;
}

/* Values with nothing between them could not be told apart. */
static int check_raw(const struct arguments *arguments, const struct varve_query *query,
                     vv_error *err) {
    if (!arguments_find(arguments, &raw_flag)) return 0;
    if (arguments_find(arguments, &json_flag))
        return vv_fail(err, -EINVAL, "give --raw or --json, not both");
    if (query->column_count == 1 && !query->families && query->versions <= 1 &&
        !arguments_find(arguments, &row_flag)) {
        return 0;
    }
    return vv_fail(err, -EINVAL,
                   "--raw is for one cell; name one row and one FAMILY:QUALIFIER, or use --json");
}

struct row_keys {
    VEC(vv_slice) keys;
};

static int add_row(struct row_keys *rows, struct words *words, const char *word, vv_error *err) {
    vv_slice row;
    if (words_row(words, word, &row, err) < 0) return vv_error_code(err);
    return VEC_PUSH(&rows->keys, row) ? 0 : vv_fail_memory(err);
}

static int parse_get(const struct session *s, const struct arguments *arguments,
                     struct selection *selection, struct row_keys *rows, vv_error *err) {
    int rc = selection_parse(s, arguments, selection, err);
    for (size_t i = 0; rc == 0 && i < arguments->repeated.len; i++) {
        rc = selection_add(selection, s->schema, arguments->repeated.at[i], err);
    }
    if (rc == 0) rc = add_row(rows, &selection->words, arguments->operands[OPERAND_ROW], err);
    for (size_t i = 0; rc == 0 && i < arguments->flags.len; i++) {
        const struct given_flag *const given = &arguments->flags.at[i];
        if (given->flag == &row_flag) rc = add_row(rows, &selection->words, given->value, err);
    }
    return rc < 0 ? rc : check_raw(arguments, &selection->query, err);
}

static int get(struct session *s, const struct arguments *arguments, vv_error *err) {
    struct printer printer = printer_for(s, arguments);
    struct selection selection = {0};
    struct row_keys rows = {0};
    int rc = arguments_find(arguments, &row_flag) ? session_pin_present(s, err) : 0;
    if (rc == 0) rc = parse_get(s, arguments, &selection, &rows, err);
    selection.query.one_row = true;
    for (size_t i = 0; rc == 0 && i < rows.keys.len; i++) {
        selection.query.from_row = rows.keys.at[i];
        rc = selection_scan(s, &selection, print_cell, &printer, err);
    }
    VEC_FREE(&rows.keys);
    selection_free(&selection);
    if (rc < 0 || printer.has_printed) return rc;
    return vv_fail(err, -ENODATA, "no such cell in table '%s'", s->schema->name);
}

struct tally {
    uint64_t cells;
    uint64_t rows;
    struct buf last_row;
};

static int count_cell(void *context, const struct varve_cell *cell, vv_error *err) {
    struct tally *const tally = context;
    tally->cells++;
    if (slice_equal(cell->column.row, buf_slice(&tally->last_row))) return 0;
    tally->rows++;
    buf_set(&tally->last_row, cell->column.row);
    return buf_check(&tally->last_row, err);
}

static int count(struct session *s, const struct arguments *arguments, vv_error *err) {
    struct selection selection = {0};
    struct tally tally = {0};
    struct progress progress;
    progress_start(&progress, "counting");
    int rc = selection_parse(s, arguments, &selection, err);
    if (rc == 0) rc = selection_scan(s, &selection, count_cell, &tally, err);
    progress_end(&progress);
    if (rc == 0)
        printf("%" PRIu64 "\n", arguments_find(arguments, &cells_flag) ? tally.cells : tally.rows);
    buf_free(&tally.last_row);
    selection_free(&selection);
    return rc;
}

static int run_get(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_READ, get, err);
}

static int run_scan(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_READ, scan, err);
}

static int run_count(const struct arguments *arguments, vv_error *err) {
    return session_run(arguments, SESSION_READ, count, err);
}

const struct command table_get_command = {
    .name = "table",
    .action = "get",
    .operands = {"TARGET", "TABLE", "ROW", "[FAMILY[:QUALIFIER]]..."},
    .takes_data = true,
    .flags = {&row_flag, SELECTION_CELL_FLAGS, &json_flag, &raw_flag},
    .summary = "print a row's cells",
    .details =
        "Prints the row's cells, or those of the families and columns named, as 'scan' does.\n"
        "Several rows are read as of one instant. Exits with 3 if there is no cell at all.",
    .example = "varve table get ~/work web com.cnn.www contents: --versions 3",
    .denial = -ENODATA,
    .run = run_get,
};

const struct command table_scan_command = {
    .name = "table",
    .action = "scan",
    .operands = {"TARGET", "TABLE"},
    .flags = {SELECTION_ROW_FLAGS, SELECTION_CELL_FLAGS, &json_flag},
    .summary = "print a range of rows",
    .details =
        "Prints a cell a line: row, family:qualifier, version and value, with tabs between.\n"
        "What is not printable appears as \\xNN and a backslash as \\\\, and keys and a TEST are\n"
        "typed the same way. A TEST compares bytes, and starts with\n" WORDS_TESTS ".",
    .example =
        "varve table scan ~/work web --prefix com. --column anchor --value '*=CNN' --limit 10",
    .run = run_scan,
};

const struct command table_count_command = {
    .name = "table",
    .action = "count",
    .operands = {"TARGET", "TABLE"},
    .flags = {SELECTION_ROW_FLAGS, SELECTION_CELL_FLAGS, &cells_flag},
    .summary = "count rows",
    .details = "Prints how many rows 'scan' would, with the same options. It reads them all.",
    .example = "varve table count ~/work web --prefix com.",
    .run = run_count,
};
