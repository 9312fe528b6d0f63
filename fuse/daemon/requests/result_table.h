/* An answer made of titled tables, which tools/admin/result_printer.h prints. They have nothing to
 * do with the store's tables. Every line of one has the same fields. */
#pragma once

#include "fuse/daemon/requests/reply_stream.h"

enum {
    LINE_MAX_FIELDS = 16
};

/* Start it zeroed. It borrows names and values until it is sent. */
struct line {
    size_t count;
    Wire__Field fields[LINE_MAX_FIELDS];
};

void line_nothing(struct line *l, const char *name);
void line_number(struct line *l, const char *name, int64_t number);
void line_size(struct line *l, const char *name, uint64_t bytes);
void line_time(struct line *l, const char *name, int64_t time); /* VARVE_FOREVER is nothing. */
void line_id(struct line *l, const char *name, uint64_t id);    /* As in a file's name. */
void line_bytes(struct line *l, const char *name, vv_slice bytes);
void line_text(struct line *l, const char *name, const char *text);

int result_table_begin(struct reply_stream *out, const char *title);
int result_table_add(struct reply_stream *out, struct line *l);
