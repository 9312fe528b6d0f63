/* Changes and conditions, one a line, that are committed as one. */

#include "base/text.h"
#include "tools/common/command.h"
#include "tools/table/session.h"
#include "tools/table/words.h"

enum {
    OPERAND_FILE = OPERAND_TABLE + 1
};

struct script {
    struct session session; /* Its table is the one that lines refer to. */
    struct varve_batch *batch;
    VEC(size_t) condition_lines;

    /* Of the line being read. */
    size_t line;
    char *rest; /* NULL once all of it has been taken. */
    char separator[2];
    const char *form;
    struct words words;
};

static int refuse_form(const struct script *s, vv_error *err) {
    return vv_fail(err, -EINVAL, "write '%s'", s->form);
}

/* Spaces may line fields up, but between two tabs there is an empty field. */
static void skip_padding(struct script *s) {
    if (s->rest && *s->separator == ' ') s->rest += strspn(s->rest, " ");
}

static bool is_at_end(const struct script *s) {
    return !s->rest || (*s->separator == ' ' && !*s->rest);
}

static int take_field(struct script *s, const char **out, vv_error *err) {
    if (is_at_end(s)) return refuse_form(s, err);
    *out = strsep(&s->rest, s->separator);
    skip_padding(s);
    return 0;
}

static int take_row(struct script *s, vv_slice *out, vv_error *err) {
    const char *word = NULL;
    return take_field(s, &word, err) < 0 ? vv_error_code(err)
                                         : words_row(&s->words, word, out, err);
}

static int take_column(struct script *s, struct varve_column *out, vv_error *err) {
    const char *word = NULL;
    if (take_row(s, &out->row, err) < 0 || take_field(s, &word, err) < 0) return vv_error_code(err);
    return words_column(&s->words, s->session.schema, word, out, err);
}

static int take_version(struct script *s, int64_t *out, vv_error *err) {
    const char *word = NULL;
    return take_field(s, &word, err) < 0 ? vv_error_code(err) : words_version(word, out, err);
}

/* The rest of the line. A tab in it would be a field too many, as when 'put' gets a version. */
static int take_value(struct script *s, vv_slice *out, vv_error *err) {
    if (!s->rest || strchr(s->rest, '\t')) return refuse_form(s, err);
    return words_unescape(&s->words, strsep(&s->rest, ""), out, err);
}

static int add_put(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    vv_slice value = SLICE_EMPTY;
    if (take_column(s, &column, err) < 0 || take_value(s, &value, err) < 0)
        return vv_error_code(err);
    varve_put(s->batch, s->session.table, &column, VARVE_AUTO_VERSION, value);
    return 0;
}

static int add_put_version(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    int64_t version = 0;
    vv_slice value = SLICE_EMPTY;
    if (take_column(s, &column, err) < 0 || take_version(s, &version, err) < 0 ||
        take_value(s, &value, err) < 0) {
        return vv_error_code(err);
    }
    varve_put(s->batch, s->session.table, &column, version, value);
    return 0;
}

static int add_delete(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    if (take_row(s, &column.row, err) < 0) return vv_error_code(err);
    if (is_at_end(s)) {
        varve_delete_row(s->batch, s->session.table, column.row);
        return 0;
    }
    const char *word = NULL;
    if (take_field(s, &word, err) < 0) return vv_error_code(err);
    const int is_column = words_family_or_column(&s->words, s->session.schema, word, &column, err);
    if (is_column < 0) return is_column;
    if (is_column) {
        varve_delete_column(s->batch, s->session.table, &column);
    } else {
        varve_delete_family(s->batch, s->session.table, column.row, column.family);
    }
    return 0;
}

static int add_delete_version(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    int64_t version = 0;
    if (take_column(s, &column, err) < 0 || take_version(s, &version, err) < 0)
        return vv_error_code(err);
    varve_delete_version(s->batch, s->session.table, &column, version);
    return 0;
}

static int note_condition(struct script *s, vv_error *err) {
    return VEC_PUSH(&s->condition_lines, s->line) ? 0 : vv_fail_memory(err);
}

static int add_if(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    const char *test = NULL;
    struct varve_filter filter;
    if (take_column(s, &column, err) < 0 || take_field(s, &test, err) < 0)
        return vv_error_code(err);
    const size_t len = words_test(test, &filter.test);
    if (len == 0 || test[len])
        return vv_fail(err, -EINVAL, "TEST is a field of its own: " WORDS_TESTS);
    if (take_value(s, &filter.operand, err) < 0) return vv_error_code(err);
    varve_require_value(s->batch, s->session.table, &column, &filter);
    return note_condition(s, err);
}

static int add_if_exists(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    if (take_column(s, &column, err) < 0) return vv_error_code(err);
    varve_require_value(s->batch, s->session.table, &column,
                        &(struct varve_filter){.test = VARVE_ANY});
    return note_condition(s, err);
}

static int add_if_missing(struct script *s, vv_error *err) {
    struct varve_column column = {0};
    if (take_column(s, &column, err) < 0) return vv_error_code(err);
    varve_require_commit(s->batch, s->session.table, &column, 0);
    return note_condition(s, err);
}

static int change_table(struct script *s, vv_error *err) {
    const char *name = NULL;
    return take_field(s, &name, err) < 0 ? vv_error_code(err)
                                         : session_use_table(&s->session, name, err);
}

static int add_line(struct script *s, char *line, vv_error *err) {
    static const struct {
        const char *form;
        int (*add)(struct script *s, vv_error *err);
    } verbs[] = {
        {"put ROW FAMILY:QUALIFIER VALUE", add_put},
        {"put-version ROW FAMILY:QUALIFIER VERSION VALUE", add_put_version},
        {"delete ROW [FAMILY[:QUALIFIER]]", add_delete},
        {"delete-version ROW FAMILY:QUALIFIER VERSION", add_delete_version},
        {"if ROW FAMILY:QUALIFIER TEST VALUE", add_if},
        {"if-exists ROW FAMILY:QUALIFIER", add_if_exists},
        {"if-missing ROW FAMILY:QUALIFIER", add_if_missing},
        {"table TABLE", change_table},
    };
    line += strspn(line, " \t");
    if (!*line || *line == '#') return 0;
    const size_t len = strcspn(line, " \t");
    *s->separator = line[len] == '\t' ? '\t' : ' ';
    if (*s->separator == ' ' && strchr(line, '\t')) {
        return vv_fail(err, -EINVAL, "put either tabs or spaces between its fields, not both");
    }
    s->rest = line;
    strsep(&s->rest, s->separator);
    skip_padding(s);
    for (size_t i = 0; i < VV_COUNT(verbs); i++) {
        s->form = verbs[i].form;
        if (strncmp(s->form, line, len) != 0 || s->form[len] != ' ') continue;
        if (verbs[i].add(s, err) < 0) return vv_error_code(err);
        return is_at_end(s) ? 0 : refuse_form(s, err);
    }
    return vv_fail(err, -EINVAL, "unknown operation '%.40s'; see 'varve table batch --help'", line);
}

static int add_lines(struct script *s, char *text, vv_error *err) {
    if (slice_starts_with(slice_of_string(text), slice_of_string(TEXT_BYTE_ORDER_MARK)))
        text += strlen(TEXT_BYTE_ORDER_MARK);
    for (s->line = 1; text; s->line++) {
        char *const line = strsep(&text, "\n");
        const size_t len = strlen(line);
        if (len > 0 && line[len - 1] == '\r') line[len - 1] = '\0';
        const int rc = add_line(s, line, err);
        words_free(&s->words);
        if (rc < 0) return vv_wrap(err, "nothing was changed: line %zu", s->line);
    }
    return 0;
}

static int read_text(const char *path, struct buf *text, vv_error *err) {
    if (input_read(path, TEXT_ESCAPED_SIZE(VARVE_MAX_BATCH), "a batch's text", text, err) < 0)
        return vv_error_code(err);
    buf_put_u8(text, 0);
    if (buf_check(text, err) < 0) return vv_error_code(err);
    const size_t len = strlen((const char *)text->ptr);
    if (len + 1 == text->len) return 0;
    return vv_fail(err, -EINVAL,
                   "nothing was changed: byte %zu is NUL; escape it, and do not use UTF-16",
                   len + 1);
}

/* The store numbers the conditions, and the user knows them by their lines. */
static int explain_denial(const struct script *s, vv_error *err) {
    const size_t number = strtoul(err->msg + strcspn(err->msg, "0123456789"), NULL, 10);
    if (number < 1 || number > s->condition_lines.len) return vv_wrap(err, "nothing was changed");
    return vv_fail(err, -ECANCELED, "nothing was changed: line %zu: the condition does not hold",
                   s->condition_lines.at[number - 1]);
}

static int run(const struct arguments *arguments, vv_error *err) {
    const char *const path = arguments->operands[OPERAND_FILE];
    struct buf text = {0};
    struct script s = {0};
    int rc = read_text(path ? path : "-", &text, err);
    if (rc == 0) rc = session_open_store(&s.session, arguments, SESSION_WRITE, err);
    if (rc == 0) rc = session_find_table(&s.session, arguments, err);
    if (rc == 0) rc = varve_batch_new(s.session.db, &s.batch, err);
    if (rc == 0) rc = add_lines(&s, (char *)text.ptr, err);
    buf_free(&text);
    if (rc == 0) rc = varve_batch_commit(s.batch, NULL, err);
    if (rc == -ECANCELED) rc = explain_denial(&s, err);
    VEC_FREE(&s.condition_lines);
    varve_batch_free(s.batch);
    return session_close(&s.session, rc, err);
}

const struct command table_batch_command = {
    .name = "table",
    .action = "batch",
    .operands = {"TARGET", "TABLE", "[FILE]"},
    .summary = "make many changes, all or none",
    .details =
        "Commits the lines of FILE, or of standard input, as one. Exits with 3, having changed\n"
        "nothing, unless every condition holds beforehand.\n\n"
        "  put ROW COLUMN VALUE              put-version ROW COLUMN VERSION VALUE\n"
        "  delete ROW [FAMILY[:QUALIFIER]]   delete-version ROW COLUMN VERSION\n"
        "  if ROW COLUMN TEST VALUE          if-exists ROW COLUMN\n"
        "  if-missing ROW COLUMN             table TABLE   (for the lines after it)\n\n"
        "A COLUMN is FAMILY:QUALIFIER. Empty lines, and lines that start with #, are skipped.\n"
        "A line has spaces between its fields, or else tabs, and VALUE is the rest of it. Keys\n"
        "and values are escaped as 'scan' prints them. A TEST compares bytes:\n" WORDS_TESTS ".",
    .example = "varve table batch ~/work bank <<'END'\n"
               "if ann cash: = 100\n"
               "put ann cash: 70\n"
               "put bob cash: 30\n"
               "END",
    .denial = -ECANCELED,
    .run = run,
};
