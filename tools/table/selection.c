#include "tools/table/selection.h"

#include "base/buf.h"

const struct flag selection_prefix_flag = {"prefix", 0, "KEY",
                                           "only rows whose key starts with KEY"};
const struct flag selection_from_flag = {"from", 0, "ROW", "only rows from this one on"};
const struct flag selection_to_flag = {"to", 0, "ROW", "only rows before this one"};
const struct flag selection_reverse_flag = {"reverse", 0, NULL, "the same rows, last first"};
const struct flag selection_limit_flag = {"limit", 0, "N", "at most N rows"};
const struct flag selection_column_flag = {"column", 0, "COLUMN",
                                           "only this FAMILY[:QUALIFIER]; may be repeated"};
const struct flag selection_versions_flag = {"versions", 0, "N",
                                             "the N highest versions of each column, or all"};
const struct flag selection_version_flag = {"version", 0, "V", "only this version"};
const struct flag selection_min_version_flag = {"min-version", 0, "V", "no version below V"};
const struct flag selection_max_version_flag = {"max-version", 0, "V", "no version above V"};
const struct flag selection_value_flag = {"value", 0, "TEST",
                                          "only values that pass, as in '=x', '>=x' or '*=x'"};

int selection_add(struct selection *selection, const struct varve_schema *schema, const char *word,
                  vv_error *err) {
    struct varve_column column = {0};
    const int is_column = words_family_or_column(&selection->words, schema, word, &column, err);
    if (is_column < 0) return is_column;
    if (!is_column) {
        selection->query.families |= UINT64_C(1) << column.family;
        return 0;
    }
    if (!VEC_PUSH(&selection->columns, column)) return vv_fail_memory(err);
    selection->query.columns = selection->columns.at;
    selection->query.column_count = selection->columns.len;
    return 0;
}

static int take_limit(struct selection *selection, const char *word, vv_error *err) {
    int64_t limit = 0;
    if (words_number(word, "--limit", 0, INT64_MAX, &limit, err) < 0) return vv_error_code(err);
    selection->query.limit = (uint64_t)limit;
    selection->is_empty = limit == 0;
    return 0;
}

static int take_filter(struct selection *selection, const char *word, vv_error *err) {
    struct varve_filter *const filter = &selection->query.filter;
    const size_t len = words_test(word, &filter->test);
    if (len == 0) return vv_fail(err, -EINVAL, "--value must start with " WORDS_TESTS);
    return words_unescape(&selection->words, word + len, &filter->operand, err);
}

static int take_version(struct varve_query *query, const struct given_flag *given, vv_error *err) {
    int64_t version = 0;
    if (words_version(given->value, &version, err) < 0) return vv_error_code(err);
    query->has_version_range = true;
    if (given->flag != &selection_max_version_flag) query->min_version = version;
    if (given->flag != &selection_min_version_flag) query->max_version = version;
    return 0;
}

static int take_flag(struct selection *selection, const struct varve_schema *schema,
                     const struct given_flag *given, vv_error *err) {
    const struct flag *const flag = given->flag;
    const char *const word = given->value;
    struct varve_query *const query = &selection->query;
    struct words *const words = &selection->words;
    if (flag == &selection_prefix_flag) return words_prefix(words, word, &query->prefix, err);
    if (flag == &selection_from_flag) return words_bound(words, word, &query->from_row, err);
    if (flag == &selection_to_flag) return words_bound(words, word, &query->to_row, err);
    if (flag == &selection_limit_flag) return take_limit(selection, word, err);
    if (flag == &selection_column_flag) return selection_add(selection, schema, word, err);
    if (flag == &selection_versions_flag) return words_version_count(word, &query->versions, err);
    if (flag == &selection_value_flag) return take_filter(selection, word, err);
    if (flag == &selection_version_flag || flag == &selection_min_version_flag ||
        flag == &selection_max_version_flag) {
        return take_version(query, given, err);
    }
    if (flag == &selection_reverse_flag) query->reverse = true;
    return 0;
}

/* Someone who gives two prefixes or versions expects the cells of both, and would get one's. */
static int check_repeats(const struct arguments *arguments, vv_error *err) {
    static const struct flag *const single[] = {&selection_prefix_flag, &selection_from_flag,
                                                &selection_to_flag, &selection_version_flag,
                                                &selection_value_flag};
    for (size_t i = 0; i < VV_COUNT(single); i++) {
        size_t count = 0;
        for (size_t j = 0; j < arguments->flags.len; j++)
            count += arguments->flags.at[j].flag == single[i];
        if (count > 1) return vv_fail(err, -EINVAL, "give --%s only once", single[i]->name);
    }
    return 0;
}

int selection_parse(const struct session *s, const struct arguments *arguments,
                    struct selection *out, vv_error *err) {
    struct varve_query *const query = &out->query;
    *query =
        (struct varve_query){.as_of = s->as_of, .min_version = INT64_MIN, .max_version = INT64_MAX};
    if (check_repeats(arguments, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < arguments->flags.len; i++) {
        if (take_flag(out, s->schema, &arguments->flags.at[i], err) < 0) return vv_error_code(err);
    }
    if (query->to_row.len > 0 && slice_compare(query->from_row, query->to_row) > 0) {
        return vv_fail(err, -EINVAL, "--from sorts after --to; swap them, also with --reverse");
    }
    if (query->min_version > query->max_version) {
        return vv_fail(err, -EINVAL, "--min-version is above --max-version; swap them");
    }
    return 0;
}

void selection_free(struct selection *selection) {
    VEC_FREE(&selection->columns);
    words_free(&selection->words);
}

static int load_blob(struct varve *db, struct varve_cell *cell, struct buf *room, vv_error *err) {
    buf_clear(room);
    buf_extend(room, cell->blob.size);
    if (buf_check(room, err) < 0) return vv_error_code(err);
    cell->value = buf_slice(room);
    return varve_blob_read(db, &cell->blob, 0, cell->blob.size, room->ptr, err);
}

int selection_scan(const struct session *s, const struct selection *selection,
                   selection_visitor *visit, void *context, vv_error *err) {
    if (selection->is_empty) return 0;
    struct varve_scan *scan = NULL;
    struct buf blob = {0};
    struct varve_cell cell;
    int rc = varve_scan_open(s->table, &selection->query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        if (cell.is_blob) rc = load_blob(s->db, &cell, &blob, err);
        if (rc >= 0) rc = visit(context, &cell, err);
    }
    buf_free(&blob);
    varve_scan_close(scan);
    return rc;
}
