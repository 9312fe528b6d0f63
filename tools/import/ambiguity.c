#include "tools/import/ambiguity.h"

#include <inttypes.h>

#include "tools/import/fields.h"

#define QUOTE_CHOICES "give --no-quotes if they are text, or --quotes if they enclose fields"

/* ---- Quotes that join rows ---- */

static bool is_line_break(uint8_t byte) {
    return byte == '\n' || byte == '\r';
}

/* Takes a line off a field's text, and counts what would be separators outside quotes. In prose a
 * space follows a comma, and between fields it does not. */
static size_t take_line(vv_slice *text, const struct dialect *dialect) {
    const bool skips_prose = dialect->separator != '\t' && !dialect->trims;
    size_t count = 0;
    size_t at = 0;
    for (; at < text->len && !is_line_break(text->ptr[at]); at++) {
        const bool is_prose = skips_prose && at + 1 < text->len && text->ptr[at + 1] == ' ';
        count += text->ptr[at] == dialect->separator && !is_prose;
    }
    *text = slice_from(*text, at);
    return count;
}

/* Whether a field's lines would be whole rows if its two quotes were text: the first and the last,
 * with the fields around them, and at least half of those between. */
static bool could_be_rows(const struct ambiguity *a, const struct delimited *reader, size_t field) {
    vv_slice text = fields_at(&reader->record, field);
    if (field + 1 + take_line(&text, &reader->dialect) != a->width) return false;
    for (int64_t balance = 0;;) {
        while (text.len > 0 && is_line_break(text.ptr[0])) text = slice_from(text, 1);
        const size_t separators = take_line(&text, &reader->dialect);
        if (text.len == 0) {
            return balance >= 0 && separators + fields_count(&reader->record) - field == a->width;
        }
        balance += separators + 1 == a->width ? 1 : -1;
    }
}

static int refuse_joined(uint64_t line, uint64_t end, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "line %" PRIu64 ": quotes make one row of the lines from here to %" PRIu64
                   ", which could each be a row; " QUOTE_CHOICES,
                   line, end);
}

static int check_line_breaks(struct ambiguity *a, const struct delimited *reader, vv_error *err) {
    const uint64_t end = source_line(reader->source);
    for (size_t i = 0; i < fields_count(&reader->record); i++) {
        const vv_slice field = fields_at(&reader->record, i);
        if (field.len == 0 ||
            (!memchr(field.ptr, '\n', field.len) && !memchr(field.ptr, '\r', field.len))) {
            continue;
        }
        if (!could_be_rows(a, reader, i)) {
            a->has_line_breaks = true;
        } else if (fields_count(&reader->record) != a->width) {
            return refuse_joined(reader->line, end, err);
        } else if (!a->joined_line) {
            a->joined_line = reader->line;
            a->joined_end = end;
        }
    }
    return 0;
}

/* ---- Quotes in TSV, which many programs write without any quoting ---- */

/* Returns the offset of the next quote at the start of a field, or the line's length. */
static size_t find_opening_quote(vv_slice line, size_t at) {
    for (const uint8_t *quote; at < line.len && (quote = memchr(line.ptr + at, '"', line.len - at));
         at++) {
        at = (size_t)(quote - line.ptr);
        if (at == 0 || line.ptr[at - 1] == '\t') return at;
    }
    return line.len;
}

/* Programs that quote only where they must do so for a quote, a separator of some kind, a control
 * character, a space at either end, or nothing at all. */
static bool is_needlessly_quoted(vv_slice line, size_t opening) {
    const vv_slice rest = slice_from(line, opening + 1);
    size_t len = 0;
    while (len < rest.len && rest.ptr[len] >= ' ' && !strchr("\",;", rest.ptr[len])) len++;
    if (len == 0 || len == rest.len || rest.ptr[len] != '"') return false;
    if (len + 1 < rest.len && rest.ptr[len + 1] == '"') return false;
    return name_trim(slice_head(rest, len)).len == len;
}

static int check_tab_quotes(struct ambiguity *a, const struct delimited *reader, vv_error *err) {
    const vv_slice line = reader->last_text;
    for (size_t at = 0; (at = find_opening_quote(line, at)) < line.len; at++) {
        if (!a->quoted_line) a->quoted_line = reader->line;
        if (a->may_quote_all || !is_needlessly_quoted(line, at)) continue;
        return vv_fail(err, -EINVAL,
                       "line %" PRIu64
                       ": a field has quotes around it that it does not need; " QUOTE_CHOICES,
                       reader->line);
    }
    if (!a->quoted_line || !a->bare_line) return 0;
    return vv_fail(err, -EINVAL,
                   "line %" PRIu64 ": a field has quotes around it, but on line %" PRIu64
                   " a quote is text; " QUOTE_CHOICES,
                   a->quoted_line, a->bare_line);
}

/* ---- Backslashes ---- */

static int refuse_backslashes(const char *what, uint64_t line, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "line %" PRIu64 ": it has %s, as PostgreSQL's COPY writes; give --format "
                   "postgres to read that, or --format csv or tsv if a backslash is text",
                   line, what);
}

static int check_backslashes(struct ambiguity *a, const struct delimited *reader, vv_error *err) {
    const struct fields *const row = &reader->record;
    if (row->bytes.len == 0 || !memchr(row->bytes.ptr, '\\', row->bytes.len)) return 0;
    /* Real CSV is full of JSON, code and paths, so there only a NULL counts. */
    const bool is_csv = reader->dialect.separator == ',' || reader->dialect.separator == ';';
    for (size_t i = 0; i < fields_count(row); i++) {
        const enum copy_text_sign sign = copy_text_judge(fields_at(row, i));
        if (sign == COPY_TEXT_NULL)
            return refuse_backslashes("a backslash and N for NULL", reader->line, err);
        if (is_csv || sign <= a->escapes) continue;
        a->escapes = sign;
        a->escape_line = reader->line;
    }
    return 0;
}

/* ---- Records ---- */

int ambiguity_check_row(struct ambiguity *a, const struct delimited *reader, vv_error *err) {
    if (a->checks_backslashes && check_backslashes(a, reader, err) < 0) return vv_error_code(err);
    if (!a->checks_quotes) return 0;
    if (reader->has_bare_quote && !a->bare_line) a->bare_line = reader->line;
    if (source_line(reader->source) > reader->line) return check_line_breaks(a, reader, err);
    return reader->dialect.separator == '\t' ? check_tab_quotes(a, reader, err) : 0;
}

int ambiguity_check_file(const struct ambiguity *a, vv_error *err) {
    if (a->escapes == COPY_TEXT_ESCAPES)
        return refuse_backslashes("backslash escapes", a->escape_line, err);
    if (!a->joined_line || (a->has_line_breaks && !a->bare_line)) return 0;
    return refuse_joined(a->joined_line, a->joined_end, err);
}
