#include "tools/table/cell_line.h"

#include <openssl/evp.h>

#include "tools/common/output.h"
#include "tools/table/words.h"

#define BASE64_KEY "base64"
#define DELETE_CHARACTER "\x7f"

int cell_line_print(const struct varve_schema *schema, const struct varve_cell *cell,
                    vv_error *err) {
    if (words_print_row(cell->column.row, err) < 0) return vv_error_code(err);
    printf("\t%s:", schema->families[cell->column.family].name);
    if (words_print_qualifier(cell->column.qualifier, err) < 0) return vv_error_code(err);
    printf("\t%" PRId64 "\t", cell->version);
    if (output_bytes(cell->value, err) < 0) return vv_error_code(err);
    putchar('\n');
    return output_check(err);
}

/* NULL if there is no memory. */
static json_t *bytes_as_json(vv_slice bytes) {
    json_t *json = json_stringn(bytes.len ? (const char *)bytes.ptr : "", bytes.len);
    if (json) return json;
    uint8_t *const text = malloc(EVP_ENCODE_LENGTH(bytes.len));
    if (!text) return NULL;
    EVP_EncodeBlock(text, bytes.ptr, (int)bytes.len);
    json = json_pack("{ss}", BASE64_KEY, text);
    free(text);
    return json;
}

/* Returns the number of bytes, or -1. Unlike EVP_DecodeBlock, this knows about padding. */
static int decode_base64(EVP_ENCODE_CTX *decoder, vv_slice text, uint8_t *out) {
    /* OpenSSL would take a '-' for the end of the text. */
    if (memchr(text.ptr, '-', text.len) || text.len > INT_MAX) return -1;
    int len = 0;
    int last = 0;
    EVP_DecodeInit(decoder);
    if (EVP_DecodeUpdate(decoder, out, &len, text.ptr, (int)text.len) < 0) return -1;
    return EVP_DecodeFinal(decoder, out + len, &last) < 0 ? -1 : len + last;
}

int cell_line_read_json_bytes(const json_t *json, struct buf *out, vv_error *err) {
    const json_t *const string =
        json_object_size(json) == 1 ? json_object_get(json, BASE64_KEY) : json;
    if (!json_is_string(string)) {
        return vv_fail(err, -EINVAL, "bytes are a string, or {\"" BASE64_KEY "\":\"...\"}");
    }
    const vv_slice text = slice_of(json_string_value(string), json_string_length(string));
    buf_set(out, text); /* For base64, only to make room. */
    if (string == json || text.len == 0 || out->failed) return buf_check(out, err);
    EVP_ENCODE_CTX *const decoder = EVP_ENCODE_CTX_new();
    if (!decoder) return vv_fail_memory(err);
    const int len = decode_base64(decoder, text, out->ptr);
    EVP_ENCODE_CTX_free(decoder);
    if (len < 0) return vv_fail(err, -EINVAL, "bad base64");
    out->len = (size_t)len;
    return 0;
}

int cell_line_print_json(const struct varve_schema *schema, const struct varve_cell *cell,
                         vv_error *err) {
    const struct output_field fields[] = {
        {"row", bytes_as_json(cell->column.row)},
        {"family", json_string(schema->families[cell->column.family].name)},
        {"qualifier", bytes_as_json(cell->column.qualifier)},
        {"version", json_integer(cell->version)},
        {"value", bytes_as_json(cell->value)},
    };
    json_t *const object = output_json_object(fields, VV_COUNT(fields));
    char *const line = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(object);
    if (!line) return vv_fail_memory(err);
    /* The one control character that JSON lets stand. */
    for (char *rest = line; rest;) {
        fputs(strsep(&rest, DELETE_CHARACTER), stdout);
        fputs(rest ? "\\u007F" : "\n", stdout);
    }
    free(line);
    return output_check(err);
}
