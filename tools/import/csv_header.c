#include "tools/import/csv_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "tools/import/fields.h"

#define USUAL_SEPARATORS ",;\t|"

enum {
    SEARCH_LINES = 100,
    SEARCH_BYTES = 1 << 20,
};

/* A line, as one separator splits it. */
struct candidate {
    uint64_t line; /* 0 for none. */
    struct dialect dialect;
    size_t filled;       /* Its fields that are not empty. */
    uint64_t rival_line; /* Another that could as well be the header, or 0. */
    bool has_title;
};

struct search {
    struct source *source;
    const struct import_options *options;
    struct delimited *reader;
    uint64_t first_line;
    struct candidate best;
    uint8_t rival_separator;
    struct candidate widest; /* Of all lines: what the header probably is, if it lacks the key. */
    struct name_list widest_names;
    vv_error complaint; /* The first about quotes. */
};

static int go_to_line(struct source *source, uint64_t number, vv_error *err) {
    int rc = 1;
    for (vv_slice line; rc > 0 && source_line(source) + 1 < number;) {
        rc = source_next(source, &line, err);
    }
    return rc;
}

/* Returns X if the first line is Excel's "sep=X", and otherwise 0. */
static int read_sep_line(struct source *source, vv_error *err) {
    vv_slice line;
    source_rewind(source);
    const int rc = source_next(source, &line, err);
    if (rc <= 0) return rc;
    if (line.len > 0 && line.ptr[0] == '"') line = slice_from(line, 1);
    const size_t len = strlen("sep=");
    if (line.len <= len || strncasecmp((const char *)line.ptr, "sep=", len) != 0) return 0;
    const uint8_t separator = line.ptr[len];
    for (size_t i = len + 1; i < line.len; i++) {
        if (line.ptr[i] != separator && !strchr("\",; \r\n", line.ptr[i])) return 0;
    }
    return separator < 0x80 && !strchr("\"\r\n", separator) ? separator : 0;
}

static vv_slice key_column(const struct import_options *options, size_t index) {
    return options->key.count ? options->key.parts[index].column
                              : slice_of_string(cell_field_names[CELL_FIELD_ROW]);
}

/* The first of the key's columns that `names` lacks, or nothing. */
static vv_slice missing_key_column(const struct import_options *options,
                                   const struct fields *names) {
    for (size_t i = 0; i < VV_MAX(options->key.count, 1); i++) {
        const vv_slice column = key_column(options, i);
        if (names_find(names, column, 0, options->keeps_case) == NAME_ABSENT) return column;
    }
    return SLICE_EMPTY;
}

static struct candidate describe(const struct delimited *reader) {
    struct candidate r = {.line = reader->line, .dialect = reader->dialect};
    r.dialect.trims = reader->is_padded;
    for (size_t i = 0; i < fields_count(&reader->record); i++) {
        r.filled += fields_at(&reader->record, i).len > 0;
    }
    /* pandas and R leave the name of the first column out, which does not make ",name" a title. */
    if (r.filled == 1 && fields_count(&reader->record) == 2 && !fields_at(&reader->record, 0).len) {
        r.filled++;
    }
    return r;
}

/* A lone word is more likely a title than a header, and any separator leaves it whole. */
static int compare_candidates(const struct candidate *a, const struct candidate *b) {
    if (!a->line || !b->line) return VV_ORDER(a->line, b->line);
    if ((a->filled > 1) != (b->filled > 1)) return VV_ORDER(a->filled, b->filled);
    return a->line != b->line ? VV_ORDER(b->line, a->line) : VV_ORDER(a->filled, b->filled);
}

/* Like delimited_next, but passes over bad quotes: they may be a title's, or a sign that this is
 * the wrong separator. */
static int next_candidate(struct search *s, vv_error *err) {
    const bool is_fixed = s->options->header_line || fields_count(&s->options->columns) ||
                          s->options->format == FORMAT_POSTGRES;
    while (source_line(s->source) + 1 < s->first_line + (is_fixed ? 1 : SEARCH_LINES) &&
           (is_fixed || source_offset(s->source) < SEARCH_BYTES)) {
        const int rc = delimited_next(s->reader, err);
        if (rc != -EINVAL) return rc;
        if (!s->complaint.code) s->complaint = *err;
        delimited_start(s->reader, s->source, s->reader->dialect);
    }
    return 0;
}

static int try_separator(struct search *s, uint8_t separator, vv_error *err) {
    const struct import_options *const options = s->options;
    source_rewind(s->source);
    if (go_to_line(s->source, s->first_line, err) < 0) return vv_error_code(err);
    delimited_start(s->reader, s->source,
                    (struct dialect){.separator = separator,
                                     .trims = true,
                                     .has_no_quotes = options->has_no_quotes,
                                     .is_copy_text = options->format == FORMAT_POSTGRES});
    const struct fields *const record = &s->reader->record;
    struct candidate found = {0};
    struct candidate widest = {0};
    int rc;
    while ((rc = next_candidate(s, err)) > 0) {
        struct candidate r = describe(s->reader);
        const bool fits = fields_count(&options->columns)
                              ? fields_count(record) == fields_count(&options->columns)
                              : missing_key_column(options, record).len == 0;
        if (fits && compare_candidates(&r, &found) > 0) {
            r.has_title = widest.line > 0;
            /* Above a single column, only an empty line tells a title from the first rows. */
            if (widest.filled >= r.filled && (widest.filled > 1 || !s->reader->follows_blank)) {
                r.rival_line = widest.line;
            }
            found = r;
        } else if (fits && (s->reader->follows_blank || r.line == found.line + 1) &&
                   r.filled >= found.filled && options->key.count > 0 &&
                   !name_position(key_column(options, 0)) && !found.rival_line) {
            found.rival_line = r.line; /* A preamble may name the key's column too. */
        }
        if (r.filled > widest.filled) widest = r;
        if (r.filled <= s->widest.filled) continue;
        s->widest = r;
        s->widest_names = names_list(record);
    }
    const int order = compare_candidates(&found, &s->best);
    if (order == 0 && found.filled > 1) s->rival_separator = separator;
    if (order > 0) {
        s->best = found;
        s->rival_separator = 0;
    }
    return rc;
}

static int explain_absence(const struct search *s, vv_error *err) {
    const struct import_options *const options = s->options;
    if (!s->widest.line && s->complaint.code) return vv_fail_as(err, &s->complaint);
    if (!s->widest.line) {
        return vv_fail(err, -EINVAL, "it is empty from line %" PRIu64 " on", s->first_line);
    }
    if (fields_count(&options->columns)) {
        return vv_fail(err, -EINVAL, "line %" PRIu64 ": --columns has %zu names, for the fields %s",
                       s->widest.line, fields_count(&options->columns), s->widest_names.text);
    }
    if (options->key.count == 0) {
        return vv_fail(err, -EINVAL,
                       "missing '--key', the column that names each row; line %" PRIu64 " has %s",
                       s->widest.line, s->widest_names.text);
    }
    const vv_slice first = key_column(options, 0);
    return vv_fail(err, -EINVAL,
                   "found no header with the key column '%.*s'%s; line %" PRIu64 " has %s; check "
                   "--key, or give --separator, --header-line or --columns",
                   FIELD_SHOWN(first), options->key.count > 1 ? " and the others" : "",
                   s->widest.line, s->widest_names.text);
}

static int search(struct search *s, vv_error *err) {
    const int stated = read_sep_line(s->source, err);
    if (stated < 0) return stated;
    s->first_line = s->options->header_line ? s->options->header_line : stated ? 2 : 1;
    const char known[] = {(char)(s->options->separator ? s->options->separator : stated), 0};
    for (const char *c = *known ? known : USUAL_SEPARATORS; *c; c++) {
        if (try_separator(s, (uint8_t)*c, err) < 0) return vv_error_code(err);
    }
    if (!s->best.line) return explain_absence(s, err);
    if (s->rival_separator) {
        return vv_fail(err, -EINVAL,
                       "line %" PRIu64 ": the separator could be '%c' or '%c'; give --separator",
                       s->best.line, s->best.dialect.separator, s->rival_separator);
    }
    if (!s->best.rival_line) return 0;
    return vv_fail(err, -EINVAL,
                   "the header could be line %" PRIu64 " or line %" PRIu64
                   "; give --header-line, or --columns if there is none",
                   VV_MIN(s->best.line, s->best.rival_line),
                   VV_MAX(s->best.line, s->best.rival_line));
}

/* As pandas names the columns that have no names. */
static bool counts_from_zero(const struct fields *names) {
    for (size_t i = 0; i < fields_count(names); i++) {
        char number[sizeof "18446744073709551615"];
        snprintf(number, sizeof number, "%zu", i);
        if (!slice_equal(fields_at(names, i), slice_of_string(number))) return false;
    }
    return fields_count(names) > 1;
}

/* A position like #1 matches any line, and a number may match a row, so neither proves a header. */
static bool is_true_name(vv_slice column) {
    return column.len > 0 && !name_position(column) && !name_is_numeric(column);
}

/* Whether there is a better reason to take the line for a header than that it comes first. */
static bool has_evidence_of_header(const struct import_options *options,
                                   const struct fields *names) {
    bool is_named =
        options->header_line || options->key.count == 0 || is_true_name(options->version_column);
    for (size_t i = 0; i < options->key.count; i++)
        is_named |= is_true_name(key_column(options, i));
    for (size_t i = 0; i < options->rules.len; i++)
        is_named |= is_true_name(options->rules.at[i].column);
    return is_named || (!name_position(key_column(options, 0)) && counts_from_zero(names));
}

static bool has_numeric_field(const struct fields *names) {
    for (size_t i = 0; i < fields_count(names); i++) {
        if (name_is_numeric(fields_at(names, i))) return true;
    }
    return false;
}

int header_refuse(const struct header *header, vv_error *err) {
    return vv_fail(err, -EINVAL,
                   "line %" PRIu64 ": this could be a header or a row (%s); give --header-line "
                   "%" PRIu64 " if it is the header, or name the columns with --columns",
                   header->line, names_list(&header->names).text, header->line);
}

/* Without such a reason, the rows decide: a word above a column of numbers is a header. So is a
 * line whose key is empty, since every row has a key. */
static int check_guess(const struct import_options *options, struct header *header, vv_error *err) {
    const struct fields *const names = &header->names;
    if (fields_count(&options->columns) || has_evidence_of_header(options, names)) return 0;
    header->key_field = names_find(names, key_column(options, 0), 0, options->keeps_case);
    if (options->key.count == 1 && fields_at(names, header->key_field).len == 0) return 0;
    header->is_guessed = true;
    return header->has_title || has_numeric_field(names) ? header_refuse(header, err) : 0;
}

int header_read(struct source *source, const struct import_options *options,
                struct delimited *reader, struct header *out, vv_error *err) {
    struct search s = {.source = source, .options = options, .reader = reader};
    if (search(&s, err) < 0) return vv_error_code(err);
    source_rewind(source);
    source_stop_keeping(source);
    if (go_to_line(source, s.best.line, err) < 0) return vv_error_code(err);

    struct dialect dialect = s.best.dialect;
    const struct fields *names = &options->columns;
    if (options->header_line || fields_count(names) == 0) {
        dialect.trims = true;
        delimited_start(reader, source, dialect);
        if (delimited_next(reader, err) < 0) return vv_error_code(err);
        if (fields_count(names) == 0) names = &reader->record;
        out->line = s.best.line;
        out->starts_with_quote = reader->line == source_line(source) &&
                                 slice_starts_with(reader->last_text, slice_of_string("\""));
        out->has_quotes = memchr(reader->last_text.ptr, '"', reader->last_text.len);
        out->has_title = s.best.has_title;
    }
    for (size_t i = 0; i < fields_count(names); i++) fields_add(&out->names, fields_at(names, i));
    dialect.trims = options->trims || (out->line && s.best.dialect.trims);
    delimited_start(reader, source, dialect);
    return buf_check(&out->names.bytes, err) < 0 ? vv_error_code(err)
                                                 : check_guess(options, out, err);
}
