#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "base/macros.h"

/* The length of the printable character that `bytes` starts with, or 0. */
static size_t printable_length(vv_slice bytes) {
    if (bytes.ptr[0] >= ' ' && bytes.ptr[0] <= '~') return 1; /* Far quicker, for long scans. */
    mbstate_t state = {0};
    wchar_t character = 0;
    const size_t len = mbrtowc(&character, (const char *)bytes.ptr, bytes.len, &state);
    return len <= bytes.len && iswprint((wint_t)character) ? len : 0;
}

void text_escape(vv_slice bytes, char *out, size_t size) {
    size_t used = 0;
    while (bytes.len > 0) {
        const size_t printable = printable_length(bytes);
        char hex[sizeof "\\xNN"];
        vv_slice shown = slice_of(bytes.ptr, printable);
        if (bytes.ptr[0] == '\\') {
            shown = slice_of_string("\\\\");
        } else if (printable == 0) {
            (void)snprintf(hex, sizeof hex, "\\x%02x", bytes.ptr[0]);
            shown = slice_of_string(hex);
        }
        if (shown.len >= size - used) break;
        memcpy(out + used, shown.ptr, shown.len);
        used += shown.len;
        bytes = slice_from(bytes, printable ? printable : 1);
    }
    out[used] = '\0';
}

static size_t space_length(const char *at) {
    /* The no-break, thin and narrow no-break spaces, which come with text that is pasted. */
    static const char *const wide[] = {"\xc2\xa0", "\xe2\x80\x89", "\xe2\x80\xaf"};
    for (size_t i = 0; i < VV_COUNT(wide); i++)
        if (*at == *wide[i] && strncmp(at, wide[i], strlen(wide[i])) == 0) return strlen(wide[i]);
    return *at && strchr(" \t\r\n", *at);
}

bool text_normalize_spaces(const char *text, char *out, size_t size) {
    size_t used = 0;
    bool owes_space = false;
    while (*text) {
        const size_t space = space_length(text);
        if (space > 0) {
            owes_space = used > 0;
            text += space;
            continue;
        }
        if (used + owes_space + 1 >= size) return false;
        if (owes_space) out[used++] = ' ';
        owes_space = false;
        out[used++] = *text++;
    }
    out[used] = '\0';
    return true;
}
