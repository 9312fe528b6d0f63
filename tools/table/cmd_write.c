/* The commands that change one row. */

#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/table/session.h"
#include "tools/table/words.h"

enum {
    OPERAND_VALUE = OPERAND_COLUMN + 1
};

static const struct flag value_file_flag = {"value-file", 0, "FILE",
                                            "take VALUE from FILE; - is standard input"};
static const struct flag escaped_flag = {"escaped", 0, NULL,
                                         "read \\xNN and \\\\ in values, as 'scan' prints them"};
static const struct flag put_version_flag = {"version", 0, "V",
                                             "the cell's version, in place of the time"};
static const struct flag delete_version_flag = {"version", 0, "V",
                                                "only this version of the columns"};
static const struct flag expect_flag = {"expect", 0, "OLD", "the value that the column must hold"};
static const struct flag expect_missing_flag = {"expect-missing", 0, NULL,
                                                "the column must not exist"};

struct change {
    const struct arguments *arguments;
    struct session session;
    struct varve_column column;
    vv_slice value;
    bool has_sum; /* Of an increment. */
    int64_t sum;
    struct varve_batch *batch;
    struct buf file;
    struct words words;
};

typedef int change_step(struct change *c, vv_error *err);

static int parse_value(struct change *c, const char *word, vv_slice *out, vv_error *err) {
    if (arguments_find(c->arguments, &escaped_flag))
        return words_unescape(&c->words, word, out, err);
    *out = slice_of_string(word);
    return 0;
}

static int take_value(struct change *c, vv_error *err) {
    const char *const word = c->arguments->operands[OPERAND_VALUE];
    const char *const path = arguments_value(c->arguments, &value_file_flag);
    if (word && !path) return parse_value(c, word, &c->value, err);
    if (word || !path) return vv_fail(err, -EINVAL, "give either a VALUE or --value-file");
    if (input_read(path, VARVE_MAX_VALUE, "a cell", &c->file, err) < 0) return vv_error_code(err);
    c->value = buf_slice(&c->file);
    return 0;
}

/* `prepare`, which may be NULL, runs before the store is opened. */
static int run_change(const struct arguments *arguments, change_step *prepare, change_step *apply,
                      vv_error *err) {
    struct change c = {.arguments = arguments};
    int rc = words_row(&c.words, arguments->operands[OPERAND_ROW], &c.column.row, err);
    if (rc == 0 && prepare) rc = prepare(&c, err);
    if (rc == 0) rc = session_open_store(&c.session, arguments, SESSION_WRITE, err);
    if (rc == 0) rc = session_find_table(&c.session, arguments, err);
    if (rc == 0) rc = apply(&c, err);
    varve_batch_free(c.batch);
    buf_free(&c.file);
    words_free(&c.words);
    rc = session_close(&c.session, rc, err);
    /* Only once it is durable, since a sum may serve as a number that is never given out twice. */
    if (rc == 0 && c.has_sum) printf("%" PRId64 "\n", c.sum);
    return rc;
}

static int find_column(struct change *c, vv_error *err) {
    return words_column(&c->words, c->session.schema, c->arguments->operands[OPERAND_COLUMN],
                        &c->column, err);
}

/* A higher version hides the put, so a user who gave none would think that it was lost. */
static void mention_higher_version(const struct change *c, int64_t committed) {
    struct varve_cell *cell = NULL;
    vv_error ignored; /* The put has been made, so this must not fail it. */
    if (varve_get(c->session.table, &c->column, VARVE_PRESENT, &cell, &ignored) > 0 &&
        cell->committed < committed) {
        output_notice(
            "version %" PRId64
            " is higher than the time, and hides this put; replace it with --version, or delete it",
            cell->version);
    }
    varve_cell_free(cell);
}

static int put(struct change *c, vv_error *err) {
    const char *const word = arguments_value(c->arguments, &put_version_flag);
    int64_t version = VARVE_AUTO_VERSION;
    if (find_column(c, err) < 0 || (word && words_version(word, &version, err) < 0) ||
        varve_batch_new(c->session.db, &c->batch, err) < 0) {
        return vv_error_code(err);
    }
    varve_put(c->batch, c->session.table, &c->column, version, c->value);
    int64_t committed = 0;
    if (varve_batch_commit(c->batch, &committed, err) < 0) return vv_error_code(err);
    if (!word) mention_higher_version(c, committed);
    return 0;
}

static int delete_part(struct change *c, const char *word, const int64_t *version, vv_error *err) {
    const struct session *const s = &c->session;
    const int is_column = words_family_or_column(&c->words, s->schema, word, &c->column, err);
    if (is_column < 0) return is_column;
    if (version && !is_column)
        return vv_fail(err, -EINVAL, "--version needs a FAMILY:QUALIFIER, not a whole family");
    if (version) {
        varve_delete_version(c->batch, s->table, &c->column, *version);
    } else if (is_column) {
        varve_delete_column(c->batch, s->table, &c->column);
    } else {
        varve_delete_family(c->batch, s->table, c->column.row, c->column.family);
    }
    return 0;
}

static int delete_parts(struct change *c, vv_error *err) {
    const struct arguments *const arguments = c->arguments;
    const char *const word = arguments_value(arguments, &delete_version_flag);
    const bool is_whole_row = arguments->repeated.len == 0;
    if (word && is_whole_row)
        return vv_fail(err, -EINVAL, "--version needs a FAMILY:QUALIFIER, not a whole row");
    int64_t version = 0;
    int rc = word ? words_version(word, &version, err) : 0;
    if (rc == 0) rc = varve_batch_new(c->session.db, &c->batch, err);
    if (rc == 0 && is_whole_row) varve_delete_row(c->batch, c->session.table, c->column.row);
    for (size_t i = 0; rc == 0 && i < arguments->repeated.len; i++) {
        rc = delete_part(c, arguments->repeated.at[i], word ? &version : NULL, err);
    }
    return rc < 0 ? rc : varve_batch_commit(c->batch, NULL, err);
}

static int increment(struct change *c, vv_error *err) {
    const char *const word = c->arguments->operands[OPERAND_VALUE];
    int64_t delta = 1;
    if (find_column(c, err) < 0 ||
        (word && words_number(word, "DELTA", INT64_MIN, INT64_MAX, &delta, err) < 0)) {
        return vv_error_code(err);
    }
    const int rc = varve_increment(c->session.table, &c->column, delta, &c->sum, err);
    c->has_sum = rc == 0;
    if (rc != -EDOM && rc != -EOVERFLOW) return rc;
    const vv_error cause = *err;
    return vv_fail(err, rc, "%s; reset it with 'varve table put'", cause.msg);
}

static int append(struct change *c, vv_error *err) {
    return find_column(c, err) < 0 ? vv_error_code(err)
                                   : varve_append(c->session.table, &c->column, c->value, err);
}

static int compare_and_set(struct change *c, vv_error *err) {
    const char *const word = arguments_value(c->arguments, &expect_flag);
    if (!word == !arguments_find(c->arguments, &expect_missing_flag)) {
        return vv_fail(err, -EINVAL, "give either --expect or --expect-missing");
    }
    vv_slice expected = SLICE_EMPTY;
    if (find_column(c, err) < 0 || (word && parse_value(c, word, &expected, err) < 0))
        return vv_error_code(err);
    const int is_set =
        varve_compare_and_set(c->session.table, &c->column, word ? &expected : NULL, c->value, err);
    if (is_set != 0) return VV_MIN(is_set, 0);
    return vv_fail(err, -ECANCELED, "the column %s, so nothing was changed",
                   word ? "does not hold that value" : "exists");
}

static int run_put(const struct arguments *arguments, vv_error *err) {
    return run_change(arguments, take_value, put, err);
}

static int run_delete(const struct arguments *arguments, vv_error *err) {
    return run_change(arguments, NULL, delete_parts, err);
}

static int run_incr(const struct arguments *arguments, vv_error *err) {
    return run_change(arguments, NULL, increment, err);
}

static int run_append(const struct arguments *arguments, vv_error *err) {
    return run_change(arguments, take_value, append, err);
}

static int run_cas(const struct arguments *arguments, vv_error *err) {
    return run_change(arguments, take_value, compare_and_set, err);
}

const struct command table_put_command = {
    .name = "table",
    .action = "put",
    .operands = {"TARGET", "TABLE", "ROW", "FAMILY:QUALIFIER", "[VALUE]"},
    .takes_data = true,
    .flags = {&value_file_flag, &put_version_flag, &escaped_flag},
    .summary = "write a cell",
    .details =
        "Writes a cell, durably. VALUE is stored as it is. In ROW and QUALIFIER, \\xNN is any\n"
        "byte and \\\\ a backslash. Put -- before a word that looks like an --option.",
    .example = "varve table put ~/work web com.cnn.www anchor:cnnsi.com CNN --version 9",
    .run = run_put,
};

const struct command table_delete_command = {
    .name = "table",
    .action = "delete",
    .operands = {"TARGET", "TABLE", "ROW", "[FAMILY[:QUALIFIER]]..."},
    .takes_data = true,
    .flags = {&delete_version_flag},
    .summary = "delete a row, or part of one",
    .details =
        "Deletes the families and columns named, all at once, or else the whole row. What is\n"
        "not there is no error. A later put is seen, whatever its version.",
    .example = "varve table delete ~/work web com.cnn.www contents: --version 3",
    .run = run_delete,
};

const struct command table_incr_command = {
    .name = "table",
    .action = "incr",
    .operands = {"TARGET", "TABLE", "ROW", "FAMILY:QUALIFIER", "[DELTA]"},
    .takes_data = true,
    .summary = "add to a counter",
    .details =
        "Adds DELTA, or 1, atomically, and prints the sum. A counter is a signed 64-bit number\n"
        "in decimal, and 0 while it is missing.",
    .example = "varve table incr ~/work stock widget count:shelf -3",
    .run = run_incr,
};

const struct command table_append_command = {
    .name = "table",
    .action = "append",
    .operands = {"TARGET", "TABLE", "ROW", "FAMILY:QUALIFIER", "[VALUE]"},
    .takes_data = true,
    .flags = {&value_file_flag, &escaped_flag},
    .summary = "add to the end of a value",
    .details = "Adds VALUE to the end of the column's value, atomically. A missing one is empty.",
    .example = "varve table append ~/work orders 1042 note:log ', shipped'",
    .run = run_append,
};

const struct command table_cas_command = {
    .name = "table",
    .action = "cas",
    .operands = {"TARGET", "TABLE", "ROW", "FAMILY:QUALIFIER", "[VALUE]"},
    .takes_data = true,
    .flags = {&expect_flag, &expect_missing_flag, &value_file_flag, &escaped_flag},
    .summary = "write a cell if it is as expected",
    .details = "Compares and sets, atomically. Exits with 3 if the column is not as expected.",
    .example = "varve table cas ~/work orders 1042 state: shipped --expect paid",
    .denial = -ECANCELED,
    .run = run_cas,
};
