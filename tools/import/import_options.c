#include "tools/import/import_options.h"

#include <ctype.h>
#include <strings.h>

const struct flag import_flags[IMPORT_FLAG_COUNT] = {
    [IMPORT_KEY] = {"key", 0, "COLUMN,...",
                    "the row key; each may add :pad=N, :reverse or :domain"},
    [IMPORT_KEY_SEPARATOR] = {"key-separator", 0, "C", "what joins the key's parts (#)"},
    [IMPORT_FAMILY] = {"family", 0, "FAMILY", "where the other columns go"},
    [IMPORT_MAP] = {"map", 0, "COLUMN=F[:Q]", "put this column elsewhere; may be repeated"},
    [IMPORT_SKIP] = {"skip", 0, "COLUMN", "leave this column out; may be repeated"},
    [IMPORT_VERSION_COLUMN] = {"version-column", 0, "COL",
                               "the column with each row's version: a number or a time"},
    [IMPORT_VERSION_UNIT] = {"version-unit", 0, "UNIT",
                             "what its numbers count: s, ms, us, ns, excel or none"},
    [IMPORT_DATE_ORDER] = {"date-order", 0, "ORDER", "dmy or mdy for 03/04/2026; ymd for 20260304"},
    [IMPORT_ENCODING] = {"encoding", 0, "NAME",
                         "the file's encoding (UTF-8), or binary for any bytes"},
    [IMPORT_SEPARATOR] = {"separator", 0, "C", "what is between fields: a character, or 'tab'"},
    [IMPORT_HEADER_LINE] = {"header-line", 0, "N", "the header is on this line"},
    [IMPORT_COLUMNS] = {"columns", 0, "NAME,...", "the columns of a file that has no header"},
    [IMPORT_TRIM] = {"trim", 0, NULL, "remove the spaces around unquoted fields"},
    [IMPORT_KEEP_CASE] = {"keep-case", 0, NULL, "do not turn the header to lower case"},
    [IMPORT_QUOTES] = {"quotes", 0, NULL, "a quote at the start of a field always opens it"},
    [IMPORT_NO_QUOTES] = {"no-quotes", 0, NULL, "a quote is a character like any other"},
    [IMPORT_AS_IS] = {"as-is", 0, NULL, "take short rows, totals and repeated headers as data"},
};

static int parse_separator(const char *word, const char *flag, const char *forbidden, uint8_t *out,
                           vv_error *err) {
    if (strcmp(word, "tab") == 0 || strcmp(word, "\\t") == 0) word = "\t";
    *out = (uint8_t)word[0];
    if (strlen(word) == 1 && isascii(*out) && !isalnum(*out) && !strchr(forbidden, *out)) return 0;
    return vv_fail(err, -EINVAL, "--%s cannot be '%s'; give one character such as ; or |, or 'tab'",
                   flag, word);
}

/* A column's name and a qualifier may both hold a '=', but a family's name cannot. */
static const char *find_map_sign(const char *word) {
    const char *sign = strchr(word, '=');
    while (sign && sign[1 + strcspn(sign + 1, "=:")] == '=') sign = strchr(sign + 1, '=');
    return sign;
}

static int parse_map(struct import_options *options, const char *word, vv_error *err) {
    const char *const equals = find_map_sign(word);
    if (!equals || equals == word || !equals[1] || equals[1] == ':') {
        return vv_fail(err, -EINVAL, "--map '%s' is not COLUMN=FAMILY or COLUMN=FAMILY:QUALIFIER",
                       word);
    }
    const char *const colon = strchr(equals, ':');
    struct rule rule = {
        .column = slice_of(word, (size_t)(equals - word)),
        .family = slice_of(equals + 1, strcspn(equals + 1, ":")),
        .has_qualifier = colon,
    };
    if (colon && words_unescape(&options->words, colon + 1, &rule.qualifier, err) < 0) {
        return vv_error_code(err);
    }
    return VEC_PUSH(&options->rules, rule) ? 0 : vv_fail_memory(err);
}

static int parse_columns(struct import_options *options, const char *word, vv_error *err) {
    for (const char *at = word;; at++) {
        const size_t len = strcspn(at, ",");
        fields_add(&options->columns, slice_of(at, len));
        at += len;
        if (!*at) return buf_check(&options->columns.bytes, err);
    }
}

static int parse_header_line(struct import_options *options, const char *word, vv_error *err) {
    int64_t line = 0;
    const int rc = words_number(word, "--header-line", 1, INT32_MAX, &line, err);
    options->header_line = (uint64_t)line;
    return rc;
}

static int parse_version_unit(struct import_options *options, const char *word, vv_error *err) {
    static const char *const names[] = {
        [NUMBER_PLAIN] = "none", [NUMBER_S] = "s",   [NUMBER_MS] = "ms",
        [NUMBER_US] = "us",      [NUMBER_NS] = "ns", [NUMBER_EXCEL] = "excel"};
    for (options->version_unit = NUMBER_PLAIN; options->version_unit <= NUMBER_EXCEL;
         options->version_unit++) {
        if (strcasecmp(word, names[options->version_unit]) == 0) return 0;
    }
    return vv_fail(err, -EINVAL, "unknown unit '%s'; choose s, ms, us, ns, excel or none", word);
}

static int parse_date_order(struct import_options *options, const char *word, vv_error *err) {
    static const char *const names[] = {
        [DATE_ORDER_DMY] = "dmy", [DATE_ORDER_MDY] = "mdy", [DATE_ORDER_YMD] = "ymd"};
    for (enum date_order order = DATE_ORDER_DMY; order <= DATE_ORDER_YMD; order++) {
        options->dates = (struct date_style){.order = order, .is_stated = true};
        if (strcasecmp(word, names[order]) == 0) return 0;
    }
    return vv_fail(err, -EINVAL, "unknown order '%s'; choose dmy, mdy or ymd", word);
}

static int parse_flag(struct import_options *options, enum import_flag which,
                      const struct given_flag *given, vv_error *err) {
    const char *const word = given->value ? given->value : "";
    const vv_slice text = slice_of_string(word);
    if (given->flag->value && !*word)
        return vv_fail(err, -EINVAL, "--%s is empty", given->flag->name);
    switch (which) {
    case IMPORT_KEY:
        return key_recipe_add(&options->key, word, err);
    case IMPORT_KEY_SEPARATOR:
        return parse_separator(word, given->flag->name, "\\", &options->key.separator, err);
    case IMPORT_SEPARATOR:
        return parse_separator(word, given->flag->name, "\"\r\n", &options->separator, err);
    case IMPORT_MAP:
        return parse_map(options, word, err);
    case IMPORT_SKIP:
        return VEC_PUSH(&options->rules, (struct rule){.column = text}) ? 0 : vv_fail_memory(err);
    case IMPORT_HEADER_LINE:
        return parse_header_line(options, word, err);
    case IMPORT_COLUMNS:
        return parse_columns(options, word, err);
    case IMPORT_VERSION_UNIT:
        return parse_version_unit(options, word, err);
    case IMPORT_DATE_ORDER:
        return parse_date_order(options, word, err);
    case IMPORT_FAMILY:
        options->family = text;
        break;
    case IMPORT_VERSION_COLUMN:
        options->version_column = text;
        break;
    case IMPORT_ENCODING:
        options->encoding = word;
        break;
    case IMPORT_TRIM:
        options->trims = true;
        break;
    case IMPORT_KEEP_CASE:
        options->keeps_case = true;
        break;
    case IMPORT_QUOTES:
        options->has_quotes = true;
        break;
    case IMPORT_NO_QUOTES:
        options->has_no_quotes = true;
        break;
    case IMPORT_AS_IS:
        options->is_as_is = true;
        break;
    case IMPORT_FLAG_COUNT:
        break;
    }
    return 0;
}

int import_options_parse(const struct arguments *arguments, struct import_options *out,
                         vv_error *err) {
    out->encoding = "UTF-8";
    out->key.separator = '#';
    if (format_parse(arguments, &import_format_flag, &out->format, err) < 0)
        return vv_error_code(err);
    if (out->format == FORMAT_TSV || out->format == FORMAT_POSTGRES) out->separator = '\t';
    for (size_t i = 0; i < arguments->flags.len; i++) {
        const struct given_flag *const given = &arguments->flags.at[i];
        for (enum import_flag which = 0; which < IMPORT_FLAG_COUNT; which++) {
            if (given->flag != &import_flags[which]) continue;
            if (parse_flag(out, which, given, err) < 0) return vv_error_code(err);
        }
    }
    if (out->key.count == 0 && (out->family.len || out->rules.len || out->version_column.len)) {
        return vv_fail(err, -EINVAL, "missing '--key', the column that names each row");
    }
    if (out->has_quotes && (out->has_no_quotes || out->format == FORMAT_POSTGRES)) {
        return vv_fail(err, -EINVAL, "give --quotes or %s, not both",
                       out->has_no_quotes ? "--no-quotes" : "--format postgres");
    }
    if (out->key.count > 0 && out->version_unit && !out->version_column.len) {
        return vv_fail(err, -EINVAL, "missing '--version-column', which --version-unit is about");
    }
    return 0;
}

void import_options_free(struct import_options *options) {
    fields_free(&options->columns);
    VEC_FREE(&options->rules);
    words_free(&options->words);
}
