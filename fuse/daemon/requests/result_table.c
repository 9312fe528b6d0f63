#include "fuse/daemon/requests/result_table.h"

static Wire__Field *add_field(struct line *l, const char *name, Wire__Field__ValueCase kind) {
    VV_ASSERT(l->count < LINE_MAX_FIELDS);
    Wire__Field *const field = &l->fields[l->count++];
    wire__field__init(field);
    field->name = wire_string(name);
    field->value_case = kind;
    return field;
}

void line_nothing(struct line *l, const char *name) {
    add_field(l, name, WIRE__FIELD__VALUE__NOT_SET);
}

void line_number(struct line *l, const char *name, int64_t number) {
    add_field(l, name, WIRE__FIELD__VALUE_NUMBER)->number = number;
}

void line_size(struct line *l, const char *name, uint64_t bytes) {
    add_field(l, name, WIRE__FIELD__VALUE_SIZE)->size = bytes;
}

void line_time(struct line *l, const char *name, int64_t time) {
    if (time == VARVE_FOREVER) {
        line_nothing(l, name);
    } else {
        add_field(l, name, WIRE__FIELD__VALUE_TIME)->time = time;
    }
}

void line_id(struct line *l, const char *name, uint64_t id) {
    add_field(l, name, WIRE__FIELD__VALUE_ID)->id = id;
}

void line_bytes(struct line *l, const char *name, vv_slice bytes) {
    add_field(l, name, WIRE__FIELD__VALUE_DATA)->data = wire_bytes(bytes);
}

void line_text(struct line *l, const char *name, const char *text) {
    add_field(l, name, WIRE__FIELD__VALUE_TEXT)->text = wire_string(text);
}

static int send_line(struct reply_stream *out, Wire__Line *line) {
    return reply_stream_put(out, WIRE_REPLY(LINE, .line = line));
}

int result_table_begin(struct reply_stream *out, const char *title) {
    Wire__Line line = WIRE__LINE__INIT;
    line.title = wire_string(title);
    return send_line(out, &line);
}

int result_table_add(struct reply_stream *out, struct line *l) {
    Wire__Field *fields[LINE_MAX_FIELDS];
    for (size_t i = 0; i < l->count; i++) fields[i] = &l->fields[i];
    Wire__Line line = WIRE__LINE__INIT;
    line.n_fields = l->count;
    line.fields = fields;
    return send_line(out, &line);
}
