#include "tools/import/json_numbers.h"

static bool is_digit(uint8_t byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_of_number(uint8_t byte) {
    return is_digit(byte) || byte == '-' || byte == '+' || byte == '.' || byte == 'e' ||
           byte == 'E';
}

/* `at` is just after the opening quote. Returns the place after the closing one. */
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

void json_numbers_mask(vv_slice json, struct buf *out) {
    while (json.len > 0) {
        vv_slice before;
        const vv_slice number = split_at_number(&json, &before);
        buf_put(out, before);
        buf_put(out, is_well_formed(number) ? slice_of_string("0") : number);
    }
}

vv_slice json_numbers_take(vv_slice *original) {
    vv_slice before;
    return split_at_number(original, &before);
}

void json_numbers_unmask(vv_slice masked, vv_slice *original, struct buf *out) {
    while (masked.len > 0) {
        vv_slice before;
        const bool has_number = split_at_number(&masked, &before).len > 0;
        buf_put(out, before);
        if (has_number) buf_put(out, json_numbers_take(original));
    }
}
