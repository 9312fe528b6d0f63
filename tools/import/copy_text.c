#include "tools/import/copy_text.h"

#include <openssl/crypto.h>

#define NULL_TEXT "\\N"

static const char letters[] = "bfnrtv";
static const char controls[] = "\b\f\n\r\t\v";

static const char *find_letter(uint8_t byte) {
    return byte ? strchr(letters, byte) : NULL;
}

static vv_slice without_line_end(vv_slice line) {
    if (line.len > 0 && line.ptr[line.len - 1] == '\n') line.len--;
    if (line.len > 0 && line.ptr[line.len - 1] == '\r') line.len--;
    return line;
}

/* Up to `most` digits from the start of `text`. Returns how many there were. */
static size_t read_digits(vv_slice text, int base, size_t most, uint8_t *out) {
    size_t count = 0;
    for (*out = 0; count < VV_MIN(text.len, most); count++) {
        const int digit = OPENSSL_hexchar2int(text.ptr[count]);
        if (digit < 0 || digit >= base) break;
        *out = (uint8_t)(*out * base + digit);
    }
    return count;
}

/* `text` follows a backslash, and is not empty. Returns how much of it the escape takes. */
static size_t read_escape(vv_slice text, uint8_t *out) {
    size_t digits = read_digits(text, 8, 3, out);
    if (digits > 0) return digits;
    digits = text.ptr[0] == 'x' ? read_digits(slice_from(text, 1), 16, 2, out) : 0;
    if (digits > 0) return 1 + digits;
    const char *const letter = find_letter(text.ptr[0]);
    *out = letter ? (uint8_t)controls[letter - letters] : text.ptr[0];
    return 1;
}

/* Takes text off *rest up to the next separator. Returns false if it ends in a lone backslash. */
static bool take_field(vv_slice *rest, uint8_t separator, struct buf *out) {
    for (;;) {
        size_t len = 0;
        while (len < rest->len && rest->ptr[len] != separator && rest->ptr[len] != '\\') len++;
        buf_put(out, slice_head(*rest, len));
        *rest = slice_from(*rest, len);
        if (rest->len == 0 || rest->ptr[0] == separator) return true;
        if (rest->len == 1) return false;
        uint8_t byte;
        *rest = slice_from(*rest, 1 + read_escape(slice_from(*rest, 1), &byte));
        buf_put_u8(out, byte);
    }
}

static bool take_null(vv_slice *rest, uint8_t separator) {
    const vv_slice null = slice_of_string(NULL_TEXT);
    if (!slice_starts_with(*rest, null)) return false;
    if (rest->len > null.len && rest->ptr[null.len] != separator) return false;
    *rest = slice_from(*rest, null.len);
    return true;
}

int copy_text_split(vv_slice line, uint8_t separator, bool continues, struct fields *record,
                    vv_error *err) {
    vv_slice rest = without_line_end(line);
    const vv_slice line_end = slice_from(line, rest.len);
    for (;; continues = false, rest = slice_from(rest, 1)) {
        if (!continues && take_null(&rest, separator)) {
            fields_end(record);
        } else if (take_field(&rest, separator, &record->bytes)) {
            fields_end_value(record);
        } else {
            buf_put(&record->bytes, line_end);
            return line_end.len > 0 ? 0 : vv_fail(err, -EINVAL, "the file ends in a backslash");
        }
        if (rest.len == 0 || fields_count(record) > FIELDS_MAX) return 1;
    }
}

bool copy_text_is_end(vv_slice line) {
    return slice_equal(without_line_end(line), slice_of_string("\\."));
}

enum copy_text_sign copy_text_judge(vv_slice field) {
    if (slice_equal(field, slice_of_string(NULL_TEXT))) return COPY_TEXT_NULL;
    enum copy_text_sign sign = COPY_TEXT_NO_SIGN;
    for (size_t i = 0; i < field.len; i++) {
        if (field.ptr[i] != '\\') continue;
        if (++i == field.len || (field.ptr[i] != '\\' && !find_letter(field.ptr[i]))) {
            return COPY_TEXT_RULED_OUT;
        }
        sign = COPY_TEXT_ESCAPES;
    }
    return sign;
}
