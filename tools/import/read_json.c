/* JSON Lines: each object is a row if --key is given, and otherwise a cell. */
#include <inttypes.h>

#include "base/buf.h"
#include "tools/import/fields.h"
#include "tools/import/mapping.h"
#include "tools/import/readers.h"
#include "tools/table/cell_line.h"

/* ---- Numbers ---- */

/* Carries JSON's numbers past jansson, which would round them to 64 bits or refuse them: each is
 * replaced by a 0 before parsing, and put back in the text that comes out. */

static bool is_digit(uint8_t byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_of_number(uint8_t byte) {
    return is_digit(byte) || byte == '-' || byte == '+' || byte == '.' || byte == 'e' ||
           byte == 'E';
}

/* `at` is just after the opening quote. Returns the offset after the closing one. */
static size_t skip_string(vv_slice json, size_t at) {
    for (const uint8_t *quote;
         at < json.len && (quote = memchr(json.ptr + at, '"', json.len - at));) {
        at = (size_t)(quote - json.ptr) + 1;
        bool is_escaped = false;
        while (*--quote == '\\') is_escaped = !is_escaped;
        if (!is_escaped) return at;
    }
    return json.len;
}

/* Cuts *rest into the text before its first number, that number or nothing, and what follows. */
static vv_slice split_at_number(vv_slice *rest, vv_slice *before) {
    size_t start = 0;
    while (start < rest->len && !is_digit(rest->ptr[start]) && rest->ptr[start] != '-') {
        start = rest->ptr[start] == '"' ? skip_string(*rest, start + 1) : start + 1;
    }
    size_t end = start;
    while (end < rest->len && is_of_number(rest->ptr[end])) end++;
    *before = slice_head(*rest, start);
    const vv_slice number = slice_from(slice_head(*rest, end), start);
    *rest = slice_from(*rest, end);
    return number;
}

static bool take_byte(vv_slice *text, uint8_t byte) {
    if (text->len == 0 || text->ptr[0] != byte) return false;
    *text = slice_from(*text, 1);
    return true;
}

static bool take_digits(vv_slice *text) {
    size_t count = 0;
    while (count < text->len && is_digit(text->ptr[count])) count++;
    *text = slice_from(*text, count);
    return count > 0;
}

/* RFC 8259, section 6. */
static bool is_well_formed(vv_slice number) {
    take_byte(&number, '-');
    if (!take_byte(&number, '0') && !take_digits(&number)) return false;
    if (take_byte(&number, '.') && !take_digits(&number)) return false;
    if (take_byte(&number, 'e') || take_byte(&number, 'E')) {
        if (!take_byte(&number, '+')) take_byte(&number, '-');
        if (!take_digits(&number)) return false;
    }
    return number.len == 0;
}

/* Appends `json` to `out` with a 0 for each number. What is malformed stays, for the parser. */
static void json_numbers_mask(vv_slice json, struct buf *out) {
    while (json.len > 0) {
        vv_slice before;
        const vv_slice number = split_at_number(&json, &before);
        buf_put(out, before);
        buf_put(out, is_well_formed(number) ? slice_of_string("0") : number);
    }
}

/* Takes the first number off *original, the rest of a valid text that was masked, and returns it.
 */
static vv_slice json_numbers_take(vv_slice *original) {
    vv_slice before;
    return split_at_number(original, &before);
}

/* Appends `masked` to `out` with the next number of *original for each 0. */
static void json_numbers_unmask(vv_slice masked, vv_slice *original, struct buf *out) {
    while (masked.len > 0) {
        vv_slice before;
        const bool has_number = split_at_number(&masked, &before).len > 0;
        buf_put(out, before);
        if (has_number) buf_put(out, json_numbers_take(original));
    }
}

/* ---- Objects ---- */

enum {
    LOAD_FLAGS = JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES,
    /* Parsed, an item takes up to some hundred bytes, however short its text. */
    MAX_ITEMS = 1100000,
};

struct json_import {
    struct stage *stage;
    struct mapping *mapping; /* NULL if each object is a cell. */
    struct cell_layout layout;
    struct fields names;
    struct fields bound_names;
    struct fields values;
    struct buf bytes;
    vv_slice numbers; /* The line, from where the next value's numbers are. */
};

static int put_dumped(const char *text, size_t len, void *out) {
    buf_put(out, slice_of(text, len));
    return 0;
}

/* jansson keeps members in their order, so numbers come out in the order of the line. */
static void put_json(struct json_import *j, const json_t *value) {
    struct buf *const out = &j->values.bytes;
    if (json_is_number(value)) {
        buf_put(out, json_numbers_take(&j->numbers));
        return;
    }
    buf_clear(&j->bytes);
    if (json_dump_callback(value, put_dumped, &j->bytes, JSON_COMPACT | JSON_ENCODE_ANY) < 0 ||
        j->bytes.failed) {
        out->failed = true;
    }
    json_numbers_unmask(buf_slice(&j->bytes), &j->numbers, out);
}

static int add_value(struct json_import *j, const json_t *value, vv_error *err) {
    if (json_is_string(value)) {
        buf_put(&j->values.bytes, slice_of(json_string_value(value), json_string_length(value)));
    } else if (!j->mapping && json_is_object(value)) {
        if (cell_line_read_json_bytes(value, &j->bytes, err) < 0) return vv_error_code(err);
        buf_put(&j->values.bytes, buf_slice(&j->bytes));
    } else {
        put_json(j, value);
    }
    fields_end_value(&j->values);
    return buf_check(&j->values.bytes, err);
}

static int flatten(struct json_import *j, json_t *object, vv_error *err) {
    fields_clear(&j->names);
    fields_clear(&j->values);
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        if (json_is_null(value)) continue;
        fields_add(&j->names, slice_of_string(name));
        if (add_value(j, value, err) < 0) return vv_wrap(err, "'%.60s'", name);
    }
    return buf_check(&j->names.bytes, err);
}

static bool has_bound_names(const struct json_import *j) {
    const size_t count = fields_count(&j->names);
    for (size_t i = 0; i < count; i++) {
        if (!slice_equal(fields_at(&j->names, i), fields_at(&j->bound_names, i))) return false;
    }
    return count > 0 && count == fields_count(&j->bound_names);
}

static int bind_names(struct json_import *j, vv_error *err) {
    const struct fields names = j->names;
    j->names = j->bound_names;
    j->bound_names = names;
    if (j->mapping) return mapping_bind(j->mapping, &names, err);
    if (cells_bind(&j->layout, &names)) return 0;
    return vv_fail(err, -EINVAL,
                   "a cell has row, family, qualifier, version and value, but this has %s; give "
                   "--key if each object is a row",
                   fields_count(&names) ? names_list(&names).text : "nothing");
}

static bool has_too_many_items(vv_slice line) {
    if (line.len <= MAX_ITEMS) return false;
    size_t items = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < line.len; i++) {
        const uint8_t byte = line.ptr[i];
        if (byte == '\\') i++;
        if (byte == '"') is_in_string = !is_in_string;
        if (!is_in_string && (byte == ',' || byte == '[' || byte == '{')) items++;
    }
    return items > MAX_ITEMS;
}

static int load_object(struct json_import *j, vv_slice line, json_t **out, vv_error *err) {
    if (line.ptr[0] == '[') {
        return vv_fail(err, -EINVAL,
                       "this is an array, and JSON Lines has one object a line; jq -c '.[]' "
                       "converts it");
    }
    if (has_too_many_items(line)) {
        return vv_fail(err, -E2BIG, "the object is over the limit of %d items", MAX_ITEMS);
    }
    j->numbers = line;
    buf_clear(&j->bytes);
    json_numbers_mask(line, &j->bytes);
    if (buf_check(&j->bytes, err) < 0) return vv_error_code(err);
    json_error_t problem;
    *out = json_loadb((const char *)j->bytes.ptr, j->bytes.len, LOAD_FLAGS, &problem);
    if (*out) return 0;
    return vv_fail(err, -EINVAL, "%s; each line must be one whole JSON object", problem.text);
}

static int take_line(struct json_import *j, vv_slice line, uint64_t number, vv_error *err) {
    json_t *object = NULL;
    if (load_object(j, line, &object, err) < 0) return vv_error_code(err);
    const int rc = flatten(j, object, err);
    json_decref(object);
    if (rc < 0 || (!has_bound_names(j) && bind_names(j, err) < 0)) return vv_error_code(err);
    return j->mapping ? mapping_apply(j->mapping, &j->values, number, err)
                      : cells_apply(&j->layout, &j->values, number, j->stage, err);
}

static int read_lines(struct json_import *j, struct source *source, vv_error *err) {
    source_rewind(source);
    source_stop_keeping(source);
    int rc;
    for (vv_slice line; (rc = source_next(source, &line, err)) > 0;) {
        line = name_trim(line);
        if (line.len > 0 && take_line(j, line, source_line(source), err) < 0) {
            return vv_wrap(err, "line %" PRIu64, source_line(source));
        }
        progress_set(&j->stage->progress, j->stage->record_count, source_offset(source));
    }
    return rc == 0 && j->mapping ? mapping_finish(j->mapping, err) : rc;
}

int read_json(struct source *source, const struct import_options *options, struct stage *stage,
              vv_error *err) {
    struct json_import j = {.stage = stage};
    cells_start(&j.layout, options, stage);
    int rc = options->key.count ? mapping_new(options, stage, MAPPING_JSON, &j.mapping, err) : 0;
    if (rc == 0) rc = read_lines(&j, source, err);
    mapping_free(j.mapping);
    buf_free(&j.layout.key);
    fields_free(&j.names);
    fields_free(&j.bound_names);
    fields_free(&j.values);
    buf_free(&j.bytes);
    return rc;
}
