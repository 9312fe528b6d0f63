#include "tools/import/formulas.h"

static bool is_one_of(uint8_t byte, const char *set) {
    return byte && strchr(set, byte);
}

static size_t skip_any(vv_slice text, size_t at, const char *set) {
    while (at < text.len && is_one_of(text.ptr[at], set)) at++;
    return at;
}

static bool is_negative_number(vv_slice text) {
    static const char digits[] = "0123456789";
    if (text.ptr[0] != '-') return false;
    size_t at = skip_any(text, 1, digits);
    size_t count = at - 1;
    if (at < text.len && is_one_of(text.ptr[at], ".,")) {
        const size_t fraction = at + 1;
        at = skip_any(text, fraction, digits);
        count += at - fraction;
    }
    if (count == 0) return false;
    if (at == text.len) return true;
    if (!is_one_of(text.ptr[at++], "eE")) return false;
    if (at < text.len && is_one_of(text.ptr[at], "+-")) at++;
    return at < text.len && skip_any(text, at, digits) == text.len;
}

/* It looks past spaces, quotes and NULs, which a spreadsheet may drop; and past apostrophes, so
 * that a guard can be told from a field's own apostrophe. */
static bool could_run(vv_slice text, bool is_whole_cell) {
    static const char *const full_width[] = {"\xef\xbc\x9d", "\xef\xbc\x8b", "\xef\xbc\x8d",
                                             "\xef\xbc\xa0"};
    size_t at = 0;
    while (at < text.len && (!text.ptr[at] || is_one_of(text.ptr[at], " '\""))) at++;
    text = slice_from(text, at);
    if (text.len == 0) return false;
    if (is_one_of(text.ptr[0], "=+-@")) return !is_whole_cell || !is_negative_number(text);
    for (size_t i = 0; i < VV_COUNT(full_width); i++) {
        if (slice_starts_with(text, slice_of_string(full_width[i]))) return true;
    }
    return false;
}

static bool starts_with_control(vv_slice text) {
    const size_t at = skip_any(text, 0, "'");
    return at < text.len && is_one_of(text.ptr[at], "\t\r\n");
}

/* A cell that is cut by another separator runs on into the next field: where ';' separates and ','
 * is the decimal point, the line "-1,5+f()" is a formula. A line's start is such a cell's too. */
static bool needs_guard(vv_slice field, struct field_position position, size_t at) {
    return could_run(slice_from(field, at), at == 0 && !position.starts_line) ||
           (at == 0 && starts_with_control(field));
}

/* From `at` up to the next place where a spreadsheet could start a cell. */
static vv_slice piece_at(vv_slice field, size_t at, uint8_t separator) {
    size_t end = at;
    while (end < field.len) {
        const uint8_t byte = field.ptr[end++];
        if (byte <= ';' && byte != separator && is_one_of(byte, ",;\t\r\n")) break;
    }
    return slice_of(field.ptr + at, end - at);
}

void formula_guard(vv_slice field, struct field_position position, struct buf *out) {
    for (size_t at = 0; at < field.len;) {
        const vv_slice piece = piece_at(field, at, position.separator);
        if (needs_guard(field, position, at)) buf_put_u8(out, '\'');
        buf_put(out, piece);
        at += piece.len;
    }
}

void formula_unguard(vv_slice field, struct field_position position, struct buf *out) {
    for (size_t at = 0; at < field.len;) {
        const vv_slice piece = piece_at(field, at, position.separator);
        const bool is_guarded = piece.ptr[0] == '\'' && needs_guard(field, position, at);
        buf_put(out, slice_from(piece, is_guarded));
        at += piece.len;
    }
}
