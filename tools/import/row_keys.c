#include "tools/import/row_keys.h"

#include <inttypes.h>
#include <stdio.h>

#include "tools/import/field_times.h"
#include "tools/import/fields.h"

enum {
    FULL_WIDTH = 19, /* The digits of INT64_MAX. */
    MAX_WIDTH = 64,
};

/* Returns 1 if `how` is a modifier such as "reverse". Otherwise it is the end of a column name that
 * has a colon. */
static int take_modifier(vv_slice how, struct key_part *part, vv_error *err) {
    const vv_slice pad = slice_of_string("pad=");
    if (slice_equal(how, slice_of_string("reverse"))) return part->is_reversed = true;
    if (slice_equal(how, slice_of_string("domain"))) return part->is_domain = true;
    if (!slice_starts_with(how, pad)) return 0;
    struct field_time width;
    if (field_time_parse(slice_from(how, pad.len), &(struct date_style){0}, &width, err) < 0 ||
        width.is_time || width.number < 1 || width.number > MAX_WIDTH) {
        return vv_fail(err, -EINVAL, "pad= takes a number of digits, from 1 to %d", MAX_WIDTH);
    }
    part->width = (uint32_t)width.number;
    return 1;
}

static int parse_part(vv_slice text, struct key_part *part, vv_error *err) {
    for (const uint8_t *colon; (colon = memrchr(text.ptr, ':', text.len));) {
        const size_t at = (size_t)(colon - text.ptr);
        const int rc = take_modifier(slice_from(text, at + 1), part, err);
        if (rc < 0) return rc;
        if (rc == 0) break;
        text.len = at;
    }
    part->column = name_trim(text);
    if (part->column.len == 0) return vv_fail(err, -EINVAL, "a column's name is missing");
    if (part->is_domain && (part->width || part->is_reversed)) {
        return vv_fail(err, -EINVAL, ":domain is for names, and :pad and :reverse are for numbers");
    }
    return 0;
}

int key_recipe_add(struct key_recipe *recipe, const char *word, vv_error *err) {
    for (const char *at = word;; at++) {
        if (recipe->count == KEY_MAX_PARTS) {
            return vv_fail(err, -E2BIG, "a key can have at most %d parts", KEY_MAX_PARTS);
        }
        const size_t len = strcspn(at, ",");
        if (parse_part(slice_of(at, len), &recipe->parts[recipe->count++], err) < 0) {
            return vv_wrap(err, "--key '%s'", word);
        }
        at += len;
        if (!*at) return 0;
    }
}

/* With the escapes, no two lists of parts give one key. */
static void put_text(const struct key_recipe *recipe, vv_slice text, struct buf *out) {
    for (size_t i = 0; i < text.len; i++) {
        const bool is_special = text.ptr[i] == recipe->separator || text.ptr[i] == '\\';
        if (is_special && recipe->count > 1) buf_put_u8(out, '\\');
        buf_put_u8(out, text.ptr[i]);
    }
}

static void put_domain(const struct key_recipe *recipe, vv_slice name, struct buf *out) {
    for (const uint8_t *dot; name.len > 0 && (dot = memrchr(name.ptr, '.', name.len));) {
        const size_t at = (size_t)(dot - name.ptr);
        put_text(recipe, slice_from(name, at + 1), out);
        put_text(recipe, slice_of(dot, 1), out);
        name.len = at;
    }
    put_text(recipe, name, out);
}

/* A time before 1970 gets a mark that sorts before or after every digit, and counts backwards. */
static int put_number(const struct key_part *part, vv_slice text, struct date_style *dates,
                      struct buf *out, vv_error *err) {
    struct field_time when;
    int64_t number = 0;
    if (field_time_parse(text, dates, &when, err) < 0) return vv_error_code(err);
    if (!field_time_in_unit(&when, VARVE_UNIT_NS, &number)) {
        return vv_fail(err, -EINVAL, "'%.*s' is not between 1678 and 2262", FIELD_SHOWN(text));
    }
    const bool is_early = number < 0;
    if (is_early && !when.is_time) {
        return vv_fail(err, -EINVAL, "%" PRId64 " is negative, and would not sort in its place",
                       number);
    }
    if (is_early) buf_put_u8(out, part->is_reversed ? '~' : '-');
    number = imaxabs(number);
    const bool is_falling = part->is_reversed != is_early;
    const int width = part->width ? (int)part->width : FULL_WIDTH;
    char digits[MAX_WIDTH + 1];
    const int len = snprintf(digits, sizeof digits, "%0*" PRId64, width,
                             is_falling && !part->width ? INT64_MAX - number : number);
    if (len > width) {
        return vv_fail(err, -EINVAL, "'%.*s' takes %d digits, which is more than pad=%d",
                       FIELD_SHOWN(text), len, width);
    }
    if (is_falling && part->width) {
        for (int i = 0; i < len; i++) digits[i] = (char)('9' - (digits[i] - '0'));
    }
    buf_put(out, slice_of(digits, (size_t)len));
    return 0;
}

int key_make(const struct key_recipe *recipe, const vv_slice *values, struct date_style *dates,
             struct buf *out, vv_error *err) {
    buf_clear(out);
    bool is_empty = true;
    for (size_t i = 0; i < recipe->count; i++) {
        const struct key_part *const part = &recipe->parts[i];
        if (i > 0) buf_put_u8(out, recipe->separator);
        if (values[i].len > 0) is_empty = false;
        if (part->is_domain) {
            put_domain(recipe, values[i], out);
        } else if (!part->width && !part->is_reversed) {
            put_text(recipe, values[i], out);
        } else if (put_number(part, values[i], dates, out, err) < 0) {
            return vv_wrap(err, "key column '%.*s'", FIELD_SHOWN(part->column));
        }
    }
    if (!is_empty) return buf_check(out, err);
    return vv_fail(err, -EINVAL, "key column '%.*s' is empty; fill it in, or remove the line",
                   FIELD_SHOWN(recipe->parts[0].column));
}
