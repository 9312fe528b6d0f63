#include "tools/common/output.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buf.h"
#include "base/text.h"
#include "fs/views/time_text.h"

const struct flag json_flag = {"json", 0, NULL, "print JSON"};

void output_notice(const char *format, ...) {
    char raw[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    char line[TEXT_ESCAPED_SIZE(sizeof raw)];
    text_escape(slice_of_string(raw), line, sizeof line);
    fprintf(stderr, "varve: %s\n", line);
}

char *output_escape(vv_slice bytes) {
    char *const shown = malloc(TEXT_ESCAPED_SIZE(bytes.len));
    if (shown) text_escape(bytes, shown, TEXT_ESCAPED_SIZE(bytes.len));
    return shown;
}

int output_check(vv_error *err) {
    if (!ferror(stdout)) return 0;
    return vv_fail_errno(err, "cannot write the output");
}

int output_bytes(vv_slice bytes, vv_error *err) {
    char *const shown = output_escape(bytes);
    if (!shown) return vv_fail_memory(err);
    fputs(shown, stdout);
    free(shown);
    return 0;
}

int output_text(const char *text, vv_error *err) {
    return output_bytes(slice_of_string(text), err);
}

int output_line(const char *before, const char *text, vv_error *err) {
    fputs(before, stdout);
    if (output_text(text, err) < 0) return vv_error_code(err);
    putchar('\n');
    return 0;
}

int output_path(const char *path, bool is_directory, vv_error *err) {
    putchar('\t');
    if (output_text(*path ? path : ".", err) < 0) return vv_error_code(err);
    if (is_directory) putchar('/');
    return 0;
}

char *output_quote(const char *word) {
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789/._-+:,@";
    if (*word && !word[strspn(word, plain)]) return strdup(word);
    char *const shown = output_escape(slice_of_string(word));
    if (!shown) return NULL;
    /* Within $'...', escapes mean what they do in our messages. */
    const bool has_escapes = strchr(shown, '\\');
    const vv_slice apostrophe = slice_of_string(has_escapes ? "\\'" : "'\\''");
    struct buf quoted = {0};
    buf_put(&quoted, slice_of_string(has_escapes ? "$'" : "'"));
    for (const char *c = shown; *c; c++) buf_put(&quoted, *c == '\'' ? apostrophe : slice_of(c, 1));
    buf_put(&quoted, slice_of("'", sizeof "'"));
    free(shown);
    if (quoted.failed) buf_free(&quoted);
    return (char *)quoted.ptr;
}

int output_shell_word(const char *word, vv_error *err) {
    char *const quoted = output_quote(word);
    if (!quoted) return vv_fail_memory(err);
    printf(" %s", quoted);
    free(quoted);
    return 0;
}

json_t *output_json_path(const char *path) {
    json_t *value = json_string(path);
    if (value) return value;
    char *const shown = output_escape(slice_of_string(path));
    value = json_string(shown);
    free(shown);
    return value;
}

json_t *output_json_bytes(vv_slice bytes) {
    char *const hex = calloc(2 * bytes.len + 1, 1);
    if (!hex) return NULL;
    for (size_t i = 0; i < bytes.len; i++) snprintf(hex + 2 * i, sizeof "ff", "%02x", bytes.ptr[i]);
    json_t *const value = json_string(hex);
    free(hex);
    return value;
}

json_t *output_json_time(int64_t ns) {
    char text[TIME_TEXT_SIZE];
    time_format(ns, text);
    return json_string(text);
}

json_t *output_json_number(uint64_t number) {
    return json_integer((json_int_t)number);
}

json_t *output_json_object(const struct output_field *fields, size_t count) {
    json_t *const object = json_object();
    bool complete = true;
    for (size_t i = 0; i < count; i++) {
        if (json_object_set_new(object, fields[i].key, fields[i].value) < 0) complete = false;
    }
    if (complete) return object;
    json_decref(object);
    return NULL;
}

static int print_json(json_t *value, size_t layout, vv_error *err) {
    char *const text = json_dumps(value, layout | JSON_ENSURE_ASCII);
    json_decref(value);
    if (!text) return vv_fail_memory(err);
    puts(text);
    free(text);
    return 0;
}

int output_json(json_t *value, vv_error *err) {
    return print_json(value, JSON_INDENT(2), err);
}

int output_json_line(json_t *value, vv_error *err) {
    return print_json(value, JSON_COMPACT, err);
}
