/* Reads the rows of a CSV file, and recognises what is no row: totals and repeated headers. */
#include <inttypes.h>
#include <xxhash.h>

#include "tools/import/ambiguity.h"
#include "tools/import/csv_header.h"
#include "tools/import/fields.h"
#include "tools/import/formulas.h"
#include "tools/import/mapping.h"
#include "tools/import/readers.h"

struct csv_import {
    struct import_options options; /* A copy, to which an exported file adds its key. */
    struct stage *stage;
    struct delimited reader;
    struct header header;
    size_t width; /* Up to the header's last name. */
    uint64_t header_digest;
    struct buf name;         /* Room to make digests in. */
    struct mapping *mapping; /* NULL if each record is a cell. */
    struct cell_layout layout;
    bool may_be_edited; /* It is no export, so it may have totals or repeated headers. */
    struct ambiguity ambiguity;
    bool is_guarded;
    struct fields unguarded;
    uint64_t total_line; /* The last row's, if it looks like a total. */
};

static bool is_exported_header(const struct fields *names) {
    if (!slice_equal(fields_at(names, 0), slice_of_string(cell_field_names[CELL_FIELD_ROW]))) {
        return false;
    }
    for (size_t i = 1; i < fields_count(names); i++) {
        const vv_slice name = fields_at(names, i);
        if (name.len == 0 || !memchr(name.ptr, ':', name.len)) return false;
    }
    return true;
}

/* Returns the fields as they were before they were exported, or NULL if there is no memory. */
static const struct fields *unguard(struct csv_import *c, const struct fields *fields) {
    if (!c->is_guarded) return fields;
    fields_clear(&c->unguarded);
    for (size_t i = 0; i < fields_count(fields); i++) {
        const struct field_position position = {.separator = c->reader.dialect.separator,
                                                .starts_line = i == 0};
        formula_unguard(fields_at(fields, i), position, &c->unguarded.bytes);
        (fields_is_empty_value(fields, i) ? fields_end_value : fields_end)(&c->unguarded);
    }
    return c->unguarded.bytes.failed ? NULL : &c->unguarded;
}

/* A hash of the names that ignores their order and case. */
static uint64_t digest_names(struct csv_import *c, const struct fields *names) {
    uint64_t sum = 0;
    for (size_t i = 0; i < c->width; i++) {
        buf_clear(&c->name);
        name_put_lower(&c->name, name_trim(fields_at(names, i)));
        sum += XXH3_64bits(c->name.ptr, c->name.len);
    }
    return sum;
}

/* An export leaves no doubt about its form, and neither does COPY. */
static void choose_checks(struct csv_import *c, bool is_exported) {
    const struct import_options *const options = &c->options;
    const bool is_exact = is_exported || options->format == FORMAT_POSTGRES;
    c->may_be_edited = !is_exact && !options->is_as_is;
    c->is_guarded = is_exported && !options->is_as_is && options->format != FORMAT_POSTGRES;
    c->reader.dialect.has_blank_keys = is_exported;
    /* A program that quotes every field, and so `row` too, writes "" for a missing value. */
    c->reader.dialect.has_empty_values = is_exported && !c->header.starts_with_quote;
    c->ambiguity = (struct ambiguity){
        .width = fields_count(&c->header.names),
        .checks_quotes = !is_exact && !options->has_quotes && !options->has_no_quotes,
        .checks_backslashes = !is_exact && options->format == FORMAT_UNSTATED,
        .may_quote_all = c->header.has_quotes,
    };
}

static int bind_header(struct csv_import *c, vv_error *err) {
    const struct fields *names = &c->header.names;
    c->width = fields_count(names);
    while (c->width > 0 && name_trim(fields_at(names, c->width - 1)).len == 0) c->width--;
    c->header_digest = digest_names(c, names);
    const bool is_by_cell = c->options.key.count == 0 && cells_bind(&c->layout, names);
    const bool is_exported = is_by_cell || is_exported_header(names);
    if (is_exported) c->header.is_guessed = false;
    choose_checks(c, is_exported);
    if (is_by_cell) return 0;
    if (c->options.key.count == 0 &&
        key_recipe_add(&c->options.key, cell_field_names[CELL_FIELD_ROW], err) < 0) {
        return vv_error_code(err);
    }
    const enum mapping_style style = is_exported ? MAPPING_EXPORTED : MAPPING_CSV;
    if (mapping_new(&c->options, c->stage, style, &c->mapping, err) < 0) return vv_error_code(err);
    names = unguard(c, names);
    return names ? mapping_bind(c->mapping, names, err) : vv_fail_memory(err);
}

static int check_width(const struct csv_import *c, const struct fields *row, vv_error *err) {
    const size_t count = fields_count(row);
    if (count < c->width && !c->options.is_as_is) {
        return vv_fail(err, -EINVAL,
                       "it has %zu of the header's %zu fields (%s); complete or remove it, or give "
                       "--as-is",
                       count, c->width, names_list(row).text);
    }
    for (size_t i = fields_count(&c->header.names); i < count; i++) {
        if (name_trim(fields_at(row, i)).len == 0) continue;
        return vv_fail(err, -EINVAL,
                       "it has %zu fields and the header has %zu; quote a value that holds the "
                       "separator, or give --header-line if the header is not line %" PRIu64,
                       count, fields_count(&c->header.names), c->header.line);
    }
    return 0;
}

static bool repeats_header(const struct csv_import *c, const struct fields *row) {
    for (size_t i = 0; i < c->width; i++) {
        if (!name_equal(fields_at(row, i), fields_at(&c->header.names, i), false)) return false;
    }
    return c->width > 1;
}

/* As where files were joined that differ in the order of their columns. */
static bool reorders_header(struct csv_import *c, const struct fields *row) {
    const vv_slice last = fields_at(&c->header.names, c->width - 1);
    /* Spares nearly every row the digest. */
    bool has_last = false;
    for (size_t i = 0; !has_last && i < c->width; i++)
        has_last = name_equal(fields_at(row, i), last, false);
    return has_last && c->width > 1 && digest_names(c, row) == c->header_digest;
}

static bool looks_like_total(const struct fields *row) {
    static const char *const words[] = {"total", "totals", "total:", "grand total", "sum"};
    vv_slice first = SLICE_EMPTY;
    for (size_t i = 0; first.len == 0 && i < fields_count(row); i++) first = fields_at(row, i);
    first = name_trim(first);
    for (size_t i = 0; i < VV_COUNT(words); i++) {
        if (first.len != strlen(words[i])) continue; /* Spares nearly every row the comparison. */
        if (name_equal(first, slice_of_string(words[i]), false)) return true;
    }
    return false;
}

static void note_spaces(struct csv_import *c, const struct fields *row) {
    for (size_t i = 0; !c->reader.dialect.trims && i < fields_count(row); i++) {
        const vv_slice field = fields_at(row, i);
        if (field.len > 0 && (field.ptr[0] == ' ' || field.ptr[field.len - 1] == ' ')) {
            occurrences_add(&c->stage->spaced_fields, c->reader.line);
        }
    }
}

static int take_row(struct csv_import *c, vv_error *err) {
    const struct fields *row = &c->reader.record;
    const uint64_t line = c->reader.line;
    c->total_line = c->may_be_edited && looks_like_total(row) ? line : 0;
    if (check_width(c, row, err) < 0) return vv_error_code(err);
    if (c->may_be_edited) {
        if (repeats_header(c, row)) {
            occurrences_add(&c->stage->repeated_headers, line);
            return 0;
        }
        if (reorders_header(c, row)) {
            return vv_fail(err, -EINVAL,
                           "this is the header with its columns in another order; import "
                           "each part by itself, or give --as-is if it is data");
        }
        note_spaces(c, row);
    }
    row = unguard(c, row);
    if (!row) return vv_fail_memory(err);
    return c->mapping ? mapping_apply(c->mapping, row, line, err)
                      : cells_apply(&c->layout, row, line, c->stage, err);
}

static int refuse_total(const struct csv_import *c, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "line %" PRIu64 ": the last row looks like a total; remove it, or give --as-is "
                   "if it is data",
                   c->total_line);
}

/* A last line of totals often lacks a key. Then the error should say that it is a total. */
static int refuse_row(struct csv_import *c, vv_error *err) {
    vv_error_prefix(err, "line %" PRIu64, c->reader.line);
    vv_error ignored;
    const bool is_total =
        c->total_line && err->code != -ERESTART && delimited_next(&c->reader, &ignored) == 0;
    return is_total ? refuse_total(c, err) : vv_error_code(err);
}

static int check_and_take_row(struct csv_import *c, vv_error *err) {
    if (c->header.is_guessed &&
        !name_is_numeric(fields_at(&c->reader.record, c->header.key_field))) {
        return header_refuse(&c->header, err);
    }
    if (ambiguity_check_row(&c->ambiguity, &c->reader, err) < 0) return vv_error_code(err);
    return take_row(c, err) < 0 ? refuse_row(c, err) : 0;
}

static int read_rows(struct csv_import *c, struct source *source, vv_error *err) {
    if (header_read(source, &c->options, &c->reader, &c->header, err) < 0)
        return vv_error_code(err);
    if (bind_header(c, err) < 0) {
        if (c->header.is_guessed && err->code == -EINVAL) return header_refuse(&c->header, err);
        return c->header.line ? vv_wrap(err, "line %" PRIu64, c->header.line) : vv_error_code(err);
    }
    if (c->header.has_title) c->stage->titled_header_line = c->header.line;
    /* The reader still holds the header, where a stray quote can join lines as well as in a row. */
    if (c->header.line && source_line(source) > c->header.line &&
        ambiguity_check_row(&c->ambiguity, &c->reader, err) < 0) {
        return vv_error_code(err);
    }
    int rc;
    while ((rc = delimited_next(&c->reader, err)) > 0) {
        if (check_and_take_row(c, err) < 0) return vv_error_code(err);
        progress_set(&c->stage->progress, c->stage->record_count, source_offset(source));
    }
    if (rc < 0 || ambiguity_check_file(&c->ambiguity, err) < 0) return vv_error_code(err);
    if (c->header.is_guessed && c->stage->record_count == 0) return header_refuse(&c->header, err);
    if (c->total_line) return refuse_total(c, err);
    return c->mapping ? mapping_finish(c->mapping, err) : 0;
}

int read_csv(struct source *source, const struct import_options *options, struct stage *stage,
             vv_error *err) {
    struct csv_import c = {.options = *options, .stage = stage};
    cells_start(&c.layout, options, stage);
    const int rc = read_rows(&c, source, err);
    delimited_free(&c.reader);
    fields_free(&c.header.names);
    fields_free(&c.unguarded);
    buf_free(&c.name);
    mapping_free(c.mapping);
    buf_free(&c.layout.key);
    return rc;
}
