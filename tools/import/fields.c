#include "tools/import/fields.h"

#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>
#include <wctype.h>

#include "base/text.h"

static bool is_visible_ascii(uint8_t byte) {
    return byte > ' ' && byte <= SCHAR_MAX;
}

vv_slice name_trim(vv_slice name) {
    static const char *const spaces[] = {" ", "\t", "\r", "\n", "\xc2\xa0", TEXT_BYTE_ORDER_MARK};
    for (size_t before = SIZE_MAX; name.len > 0 && name.len < before;) {
        if (is_visible_ascii(name.ptr[0]) && is_visible_ascii(name.ptr[name.len - 1])) break;
        before = name.len;
        for (size_t i = 0; i < VV_COUNT(spaces); i++) {
            const size_t len = strlen(spaces[i]);
            if (name.len >= len && memcmp(name.ptr, spaces[i], len) == 0) {
                name = slice_from(name, len);
            }
            if (name.len >= len && memcmp(name.ptr + name.len - len, spaces[i], len) == 0) {
                name.len -= len;
            }
        }
    }
    return name;
}

/* Takes a character off `rest`, and returns its lower case, which is in `room`. */
static vv_slice take_lower(vv_slice *rest, char room[static MB_LEN_MAX]) {
    static locale_t unicode;
    const uint8_t first = rest->ptr[0];
    room[0] = (char)(first >= 'A' && first <= 'Z' ? first - 'A' + 'a' : first);
    size_t taken = 1;
    size_t made = 1;
    if (first > SCHAR_MAX) {
        if (!unicode) unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
        const locale_t usual = uselocale(unicode);
        wchar_t character = 0;
        mbstate_t state = {0};
        const size_t len = mbrtowc(&character, (const char *)rest->ptr, rest->len, &state);
        if (len <= rest->len) {
            taken = len;
            made = wcrtomb(room, (wchar_t)towlower((wint_t)character), &state);
        }
        uselocale(usual);
    }
    *rest = slice_from(*rest, taken);
    return slice_of(room, made);
}

void name_put_lower(struct buf *out, vv_slice name) {
    char room[MB_LEN_MAX];
    while (name.len > 0) buf_put(out, take_lower(&name, room));
}

bool name_equal(vv_slice a, vv_slice b, bool is_exact) {
    a = name_trim(a);
    b = name_trim(b);
    if (is_exact) return slice_equal(a, b);
    /* Every row is compared with the header, and nearly always differs here. */
    if (a.len > 0 && b.len > 0 && (a.ptr[0] | b.ptr[0]) <= SCHAR_MAX &&
        (a.ptr[0] | ' ') != (b.ptr[0] | ' ')) {
        return false;
    }
    char a_room[MB_LEN_MAX];
    char b_room[MB_LEN_MAX];
    while (a.len > 0 && b.len > 0) {
        if (!slice_equal(take_lower(&a, a_room), take_lower(&b, b_room))) return false;
    }
    return a.len == b.len;
}

size_t name_position(vv_slice name) {
    if (name.len < 2 || name.len > sizeof "#1000000" || name.ptr[0] != '#') return 0;
    size_t position = 0;
    for (size_t i = 1; i < name.len; i++) {
        if (name.ptr[i] < '0' || name.ptr[i] > '9') return 0;
        position = position * 10 + (size_t)(name.ptr[i] - '0');
    }
    return position;
}

bool name_is_numeric(vv_slice name) {
    name = name_trim(name);
    if (name.len > 0 && (name.ptr[0] == '-' || name.ptr[0] == '+')) name = slice_from(name, 1);
    return name.len > 0 && name.ptr[0] >= '0' && name.ptr[0] <= '9';
}

size_t names_find(const struct fields *names, vv_slice wanted, size_t start, bool is_exact) {
    const size_t position = name_position(wanted);
    if (position) {
        return position > start && position <= fields_count(names) ? position - 1 : NAME_ABSENT;
    }
    for (size_t i = start; i < fields_count(names); i++) {
        if (name_equal(fields_at(names, i), wanted, is_exact)) return i;
    }
    return NAME_ABSENT;
}

struct name_list names_list(const struct fields *names) {
    struct name_list list = {""};
    size_t used = 0;
    for (size_t i = 0; i < fields_count(names); i++) {
        const vv_slice name = name_trim(fields_at(names, i));
        const size_t room = sizeof list.text - sizeof ", ..." - used;
        const size_t len =
            (size_t)snprintf(list.text + used, room, "%s'%.*s'", i ? ", " : "", FIELD_SHOWN(name));
        if (len >= room) {
            memcpy(list.text + used, ", ...", sizeof ", ...");
            break;
        }
        used += len;
    }
    return list;
}
