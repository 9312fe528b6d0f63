#include "tools/admin/result_printer.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/size.h"
#include "fs/views/time_text.h"
#include "tools/common/output.h"

enum {
    ROWS_MEASURED = 1000, /* Columns are fitted to this many at a time. */
    MAX_PADDED_WIDTH = 64,
};

struct column {
    size_t width;
    bool is_numeric;
};

struct printer {
    size_t tables;
    size_t rows; /* Of the current table. */
    VEC(struct column) columns;
    VEC(char *) waiting; /* Whole rows. */
};

/* ---- For programs ---- */

static json_t *field_as_json(const Wire__Field *field) {
    switch (field->value_case) {
    case WIRE__FIELD__VALUE_NUMBER:
        return json_integer(field->number);
    case WIRE__FIELD__VALUE_SIZE:
        return output_json_number(field->size);
    case WIRE__FIELD__VALUE_TIME:
        return output_json_time(field->time);
    case WIRE__FIELD__VALUE_ID:
        return json_sprintf(OUTPUT_ID_FORMAT, field->id);
    case WIRE__FIELD__VALUE_DATA:
        return output_json_bytes(slice_of(field->data.data, field->data.len));
    case WIRE__FIELD__VALUE_TEXT:
        return output_json_path(field->text);
    default:
        return json_null();
    }
}

static json_t *row_as_json(const Wire__Line *line) {
    json_t *const row = json_object();
    for (size_t i = 0; i < line->n_fields; i++) {
        if (json_object_set_new(row, line->fields[i]->name, field_as_json(line->fields[i])) < 0) {
            json_decref(row);
            return NULL;
        }
    }
    return row;
}

static int print_json(void *context, const Wire__Reply *reply, vv_error *err) {
    struct printer *const p = context;
    const Wire__Line *const line = reply->line;
    json_t *const value = line->title ? json_string(line->title) : row_as_json(line);
    char *const text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(value);
    if (!text) return vv_fail_memory(err);
    if (line->title) {
        printf("%s\n  %s: [", p->tables++ ? "\n  ]," : "{", text);
        p->rows = 0;
    } else {
        printf("%s\n    %s", p->rows++ ? "," : "", text);
    }
    free(text);
    return 0;
}

/* ---- For people. NULL is no memory. ---- */

static char *quoted(ProtobufCBinaryData bytes) {
    char *const shown = output_escape(slice_of(bytes.data, bytes.len));
    char *text = NULL;
    if (shown && asprintf(&text, "\"%s\"", shown) < 0) text = NULL;
    free(shown);
    return text;
}

static char *field_as_text(const Wire__Field *field) {
    char text[TIME_TEXT_SIZE] = "-";
    switch (field->value_case) {
    case WIRE__FIELD__VALUE_NUMBER:
        snprintf(text, sizeof text, "%" PRId64, field->number);
        break;
    case WIRE__FIELD__VALUE_SIZE:
        snprintf(text, sizeof text, "%s", size_format(field->size).text);
        break;
    case WIRE__FIELD__VALUE_TIME:
        time_format(field->time, text);
        break;
    case WIRE__FIELD__VALUE_ID:
        snprintf(text, sizeof text, OUTPUT_ID_FORMAT, field->id);
        break;
    case WIRE__FIELD__VALUE_DATA:
        return quoted(field->data);
    case WIRE__FIELD__VALUE_TEXT:
        return output_escape(slice_of_string(field->text));
    default:
        break;
    }
    return strdup(text);
}

static char *field_as_heading(const Wire__Field *field) {
    char *const text = output_escape(slice_of_string(field->name));
    for (char *c = text; c && *c; c++) *c = (char)toupper((unsigned char)*c);
    return text;
}

static size_t width_of(const char *escaped) {
    return mbstowcs(NULL, escaped, 0);
}

static void print_waiting(struct printer *p) {
    for (size_t i = 0; i < p->waiting.len; i++) {
        char *const text = p->waiting.at[i];
        const struct column *const column = &p->columns.at[i % p->columns.len];
        const bool is_last = column == &p->columns.at[p->columns.len - 1];
        const int gap = (int)(column->width - VV_MIN(column->width, width_of(text)));
        printf("%*s%s", column->is_numeric ? gap : 0, "", text);
        printf("%*s%s", column->is_numeric || is_last ? 0 : gap, "", is_last ? "\n" : "  ");
        free(text);
    }
    p->waiting.len = 0;
}

static int add_row(struct printer *p, const Wire__Line *line, char *spell(const Wire__Field *),
                   vv_error *err) {
    for (size_t i = 0; i < line->n_fields; i++) {
        const Wire__Field__ValueCase kind = line->fields[i]->value_case;
        char *const text = spell(line->fields[i]);
        if (!text || !VEC_PUSH(&p->waiting, text)) {
            free(text);
            return vv_fail_memory(err);
        }
        struct column *const column = &p->columns.at[i];
        const size_t width = width_of(text);
        if (width <= MAX_PADDED_WIDTH) column->width = VV_MAX(column->width, width);
        column->is_numeric |= kind == WIRE__FIELD__VALUE_NUMBER || kind == WIRE__FIELD__VALUE_SIZE;
    }
    return 0;
}

static int add_headings(struct printer *p, const Wire__Line *line, vv_error *err) {
    for (p->columns.len = 0; p->columns.len < line->n_fields;) {
        if (!VEC_PUSH(&p->columns, (struct column){0})) return vv_fail_memory(err);
    }
    return add_row(p, line, field_as_heading, err);
}

static void end_table(struct printer *p) {
    print_waiting(p);
    if (p->tables > 0 && p->rows == 0) puts("(none)");
    p->rows = 0;
}

static int print_text(void *context, const Wire__Reply *reply, vv_error *err) {
    struct printer *const p = context;
    const Wire__Line *const line = reply->line;
    if (line->title) {
        end_table(p);
        return output_line(p->tables++ ? "\n# " : "# ", line->title, err);
    }
    if (p->rows++ == 0 && add_headings(p, line, err) < 0) return vv_error_code(err);
    if (line->n_fields != p->columns.len)
        return vv_fail(err, -EPROTO, "a row does not fit its table");
    if (add_row(p, line, field_as_text, err) < 0) return vv_error_code(err);
    if (p->rows % ROWS_MEASURED == 0) print_waiting(p);
    return 0;
}

int result_printer_show(const struct target *target, const Wire__Request *request, bool as_json,
                        vv_error *err) {
    struct printer p = {0};
    const struct listener listener = {"reading", WIRE__REPLY__KIND_LINE,
                                      as_json ? print_json : print_text, &p};
    const int rc = client_stream(target, request, &listener, err);
    if (!as_json) end_table(&p);
    /* After a failure it stays open, so that no program takes it for the whole. */
    if (as_json && p.tables > 0) puts(rc == 0 ? "\n  ]\n}" : "");
    VEC_FREE(&p.columns);
    VEC_FREE(&p.waiting);
    return rc;
}
