/* How commands show things, to people and to programs. */
#pragma once

#include <inttypes.h>
#include <jansson.h>

#include "base/slice.h"
#include "tools/common/command.h"

/* An id, as in the name of its file. As a JSON number it would be too large. */
#define OUTPUT_ID_FORMAT "%016" PRIx64

extern const struct flag json_flag;

/* One line on standard error, about something that went well. Escapes what it quotes. */
void output_notice(const char *format, ...) VV_PRINTF(1, 2);

/* The bytes as text_escape shows them, for the caller to free. NULL if there is no memory. */
char *output_escape(vv_slice bytes);

/* Fails once a write to standard output has, so that long output need not run to its end. */
int output_check(vv_error *err);

/* Escaped, to standard output. */
int output_bytes(vv_slice bytes, vv_error *err);
int output_text(const char *text, vv_error *err);

/* A line of standard output: `before` as it is, and `text` escaped. */
int output_line(const char *before, const char *text, vv_error *err);

/* A tab and a path from the filesystem's root, escaped. A directory's ends in a slash. */
int output_path(const char *path, bool is_directory, vv_error *err);

/* A word of a command, quoted so that a shell reads it back exactly, for the caller to free. NULL
 * if there is no memory. */
char *output_quote(const char *word);

/* A space and the same, to standard output. */
int output_shell_word(const char *word, vv_error *err);

/* A path as a JSON string: exact if it is UTF-8, and otherwise escaped, as JSON holds only text. */
json_t *output_json_path(const char *path);

/* In hexadecimal, where any bytes are exact, and keys still sort as they do in a table. */
json_t *output_json_bytes(vv_slice bytes);

json_t *output_json_number(uint64_t number);
json_t *output_json_time(int64_t ns);

struct output_field {
    const char *key;
    json_t *value;
};

/* These free the values they are given. NULL, going in or coming out, means no memory. */
json_t *output_json_object(const struct output_field *fields, size_t count);
int output_json(json_t *value, vv_error *err);
int output_json_line(json_t *value, vv_error *err); /* The same on one line, for JSON Lines. */
