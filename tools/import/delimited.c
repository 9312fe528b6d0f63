#include "tools/import/delimited.h"

#include <inttypes.h>
#include <openssl/crypto.h>

#include "base/text.h"
#include "tools/import/fields.h"

/* ---- PostgreSQL's COPY ---- */

/* The text format of PostgreSQL's COPY: no quotes, \N for NULL, and backslash escapes. */

#define NULL_TEXT "\\N"

static const char letters[] = "bfnrtv";
static const char controls[] = "\b\f\n\r\t\v";

static const char *find_letter(uint8_t byte) {
    return byte ? strchr(letters, byte) : NULL;
}

static vv_slice without_line_end(vv_slice line) {
    if (line.len > 0 && line.ptr[line.len - 1] == '\n') line.len--;
    if (line.len > 0 && line.ptr[line.len - 1] == '\r') line.len--;
    return line;
}

/* Up to `most` digits from the start of `text`. Returns how many there were. */
static size_t read_digits(vv_slice text, int base, size_t most, uint8_t *out) {
    size_t count = 0;
    for (*out = 0; count < VV_MIN(text.len, most); count++) {
        const int digit = OPENSSL_hexchar2int(text.ptr[count]);
        if (digit < 0 || digit >= base) break;
        *out = (uint8_t)(*out * base + digit);
    }
    return count;
}

/* `text` follows a backslash, and is not empty. Returns how much of it the escape takes. */
static size_t read_escape(vv_slice text, uint8_t *out) {
    size_t digits = read_digits(text, 8, 3, out);
    if (digits > 0) return digits;
    digits = text.ptr[0] == 'x' ? read_digits(slice_from(text, 1), 16, 2, out) : 0;
    if (digits > 0) return 1 + digits;
    const char *const letter = find_letter(text.ptr[0]);
    *out = letter ? (uint8_t)controls[letter - letters] : text.ptr[0];
    return 1;
}

/* Takes text off *rest up to the next separator. Returns false if it ends in a lone backslash. */
static bool take_field(vv_slice *rest, uint8_t separator, struct buf *out) {
    for (;;) {
        size_t len = 0;
        while (len < rest->len && rest->ptr[len] != separator && rest->ptr[len] != '\\') len++;
        buf_put(out, slice_head(*rest, len));
        *rest = slice_from(*rest, len);
        if (rest->len == 0 || rest->ptr[0] == separator) return true;
        if (rest->len == 1) return false;
        uint8_t byte;
        *rest = slice_from(*rest, 1 + read_escape(slice_from(*rest, 1), &byte));
        buf_put_u8(out, byte);
    }
}

static bool take_null(vv_slice *rest, uint8_t separator) {
    const vv_slice null = slice_of_string(NULL_TEXT);
    if (!slice_starts_with(*rest, null)) return false;
    if (rest->len > null.len && rest->ptr[null.len] != separator) return false;
    *rest = slice_from(*rest, null.len);
    return true;
}

/* Adds a line's fields to `record`. Returns 1 if the record is complete, or 0 if it goes on in the
 * next line, for which `continues` is then set. -EINVAL for a backslash that escapes nothing. */
static int copy_text_split(vv_slice line, uint8_t separator, bool continues, struct fields *record,
                           vv_error *err) {
    vv_slice rest = without_line_end(line);
    const vv_slice line_end = slice_from(line, rest.len);
    for (;; continues = false, rest = slice_from(rest, 1)) {
        if (!continues && take_null(&rest, separator)) {
            fields_end(record);
        } else if (take_field(&rest, separator, &record->bytes)) {
            fields_end_value(record);
        } else {
            buf_put(&record->bytes, line_end);
            return line_end.len > 0 ? 0 : vv_fail(err, -EINVAL, "the file ends in a backslash");
        }
        if (rest.len == 0 || fields_count(record) > FIELDS_MAX) return 1;
    }
}

/* The line "\.", which follows the last record. */
static bool copy_text_is_end(vv_slice line) {
    return slice_equal(without_line_end(line), slice_of_string("\\."));
}

enum copy_text_sign copy_text_judge(vv_slice field) {
    if (slice_equal(field, slice_of_string(NULL_TEXT))) return COPY_TEXT_NULL;
    enum copy_text_sign sign = COPY_TEXT_NO_SIGN;
    for (size_t i = 0; i < field.len; i++) {
        if (field.ptr[i] != '\\') continue;
        if (++i == field.len || (field.ptr[i] != '\\' && !find_letter(field.ptr[i]))) {
            return COPY_TEXT_RULED_OUT;
        }
        sign = COPY_TEXT_ESCAPES;
    }
    return sign;
}

/* ---- Records ---- */

enum {
    OPTIONS = CSV_STRICT | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL,
    NOT_IN_UTF8 = 0xff,
    GROWTH_BYTES = 64 << 10,
    MAX_RECORD_MIB = 64,
};

static int never(unsigned char byte) {
    (void)byte;
    return 0;
}

void delimited_start(struct delimited *d, struct source *source, struct dialect dialect) {
    d->source = source;
    d->dialect = dialect;
    csv_free(&d->parser);
    csv_init(&d->parser, OPTIONS);
    csv_set_blk_size(&d->parser, GROWTH_BYTES);
    csv_set_delim(&d->parser, dialect.separator);
    if (dialect.has_no_quotes) csv_set_quote(&d->parser, NOT_IN_UTF8);
    if (!dialect.trims) csv_set_space_func(&d->parser, never);
}

void delimited_free(struct delimited *d) {
    csv_free(&d->parser);
    fields_free(&d->record);
}

static void end_field(void *bytes, size_t len, void *context) {
    struct delimited *const d = context;
    if (fields_count(&d->record) > FIELDS_MAX) return;
    buf_put(&d->record.bytes, slice_of(bytes, len));
    if (bytes && d->dialect.has_empty_values) {
        fields_end_value(&d->record);
    } else {
        fields_end(&d->record);
    }
}

static void end_record(int terminator, void *context) {
    (void)terminator;
    ((struct delimited *)context)->is_complete = true;
}

static size_t parse(struct delimited *d, vv_slice text) {
    return csv_parse(&d->parser, text.ptr, text.len, end_field, end_record, d);
}

static int feed(struct delimited *d, vv_slice line, vv_error *err) {
    while ((line = slice_from(line, parse(d, line))).len > 0) {
        if (csv_error(&d->parser) != CSV_EPARSE) return vv_fail_memory(err);
        if (d->parser.quoted) {
            return vv_fail(err, -EINVAL,
                           "line %" PRIu64 ": quoted field %zu goes on after a quote on line "
                           "%" PRIu64 "; close the field, double the quotes inside it, or give "
                           "--no-quotes (or --trim, if spaces follow it)",
                           d->line, fields_count(&d->record) + 1, source_line(d->source));
        }
        /* A quote within an unquoted field, as in 3.5" disk, can only be text. */
        d->has_bare_quote = true;
        csv_set_opts(&d->parser, 0);
        line = slice_from(line, parse(d, slice_of(line.ptr, 1)));
        csv_set_opts(&d->parser, OPTIONS);
    }
    return 0;
}

static bool is_padded(vv_slice line, uint8_t separator) {
    bool has_one = false;
    for (size_t i = 0; i + 1 < line.len; i++) {
        if (line.ptr[i] != separator) continue;
        if (line.ptr[i + 1] != ' ') return false;
        has_one = true;
    }
    return has_one;
}

/* Where files were joined, a byte-order mark would turn the quotes of a header into text. */
static vv_slice skip_mark_before_quote(vv_slice line) {
    const vv_slice start = slice_of_string(TEXT_BYTE_ORDER_MARK "\"");
    return slice_starts_with(line, start) ? slice_from(line, start.len - 1) : line;
}

static int feed_copy_text(struct delimited *d, vv_slice line, vv_error *err) {
    const bool continues = source_line(d->source) > d->line;
    const int rc = copy_text_split(line, d->dialect.separator, continues, &d->record, err);
    d->is_complete = rc > 0;
    return rc < 0 ? vv_wrap(err, "line %" PRIu64, source_line(d->source)) : 0;
}

/* COPY would stop here, and lose the rest without a word. */
static int end_copy_text(struct delimited *d, vv_error *err) {
    int rc;
    for (vv_slice line; (rc = source_next(d->source, &line, err)) > 0;) {
        if (name_trim(line).len == 0) continue;
        return vv_fail(err, -EINVAL,
                       "line %" PRIu64 ": this follows the \\. that ends the data on line %" PRIu64
                       "; remove one or the other",
                       source_line(d->source), d->line);
    }
    return rc;
}

static int finish(struct delimited *d, vv_error *err) {
    if (d->dialect.is_copy_text && source_line(d->source) >= d->line) {
        return vv_fail(err, -EINVAL, "line %" PRIu64 ": the file ends in a backslash",
                       source_line(d->source));
    }
    if (csv_fini(&d->parser, end_field, end_record, d) == 0) return d->is_complete;
    return vv_fail(err, -EINVAL,
                   "line %" PRIu64 ": the quote that opens field %zu is never closed; close it, or "
                   "give --no-quotes",
                   d->line, fields_count(&d->record) + 1);
}

static bool is_blank_line(const struct delimited *d, vv_slice line) {
    if (!d->dialect.is_copy_text) return name_trim(line).len == 0;
    return line.len == 0 || line.ptr[0] == '\r' || line.ptr[0] == '\n';
}

static int read_record(struct delimited *d, vv_error *err) {
    fields_clear(&d->record);
    d->is_complete = d->has_bare_quote = false;
    d->line = source_line(d->source) + 1;
    const uint64_t start = source_offset(d->source);
    do {
        vv_slice line;
        const int rc = source_next(d->source, &line, err);
        if (rc <= 0) return rc < 0 ? rc : finish(d, err);
        if (source_offset(d->source) - start > MAX_RECORD_MIB * VV_MIB) {
            return vv_fail(err, -EINVAL,
                           "line %" PRIu64 ": the row is over the limit of %d MiB; a quote may be "
                           "left open",
                           d->line, MAX_RECORD_MIB);
        }
        if (source_line(d->source) == d->line) {
            if (d->dialect.is_copy_text && copy_text_is_end(line)) return end_copy_text(d, err);
            if (is_blank_line(d, line)) return 1;
            line = skip_mark_before_quote(line);
            d->is_padded = is_padded(line, d->dialect.separator);
        }
        d->last_text = line;
        if ((d->dialect.is_copy_text ? feed_copy_text : feed)(d, line, err) < 0) {
            return vv_error_code(err);
        }
    } while (!d->is_complete);
    return 1;
}

int delimited_next(struct delimited *d, vv_error *err) {
    for (d->follows_blank = false;; d->follows_blank = true) {
        const int rc = read_record(d, err);
        if (rc <= 0) return rc;
        if (buf_check(&d->record.bytes, err) < 0) return vv_error_code(err);
        if (fields_count(&d->record) > FIELDS_MAX) {
            return vv_fail(err, -E2BIG, "line %" PRIu64 ": the row is over the limit of %d fields",
                           d->line, FIELDS_MAX);
        }
        if (name_trim(buf_slice(&d->record.bytes)).len > 0) return 1;
        if (d->dialect.is_copy_text && fields_count(&d->record) > 0) return 1;
        if (d->dialect.has_blank_keys && fields_at(&d->record, 0).len > 0) return 1;
    }
}
