/* Users' bytes, made safe to show. */
#pragma once

#include "base/slice.h"

#define TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TEXT_ESCAPED_SIZE(len) (4 * (size_t)(len) + 1)

/* Writes `bytes` as a string that cannot steer a terminal or break a line: whatever is not a
 * printable character in the process's locale becomes \xNN, and a backslash is doubled. Stops
 * early, between characters, if `size` is less than TEXT_ESCAPED_SIZE. */
void text_escape(vv_slice bytes, char *out, size_t size);

/* Copies `text` without white space at its ends, and with one plain space for each run of it.
 * Returns whether that fits. */
bool text_normalize_spaces(const char *text, char *out, size_t size);
