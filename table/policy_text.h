/* What the commands need of a policy's text beyond the public API. */
#pragma once

#include "varve.h"

/* A duration as a policy spells it, such as "48h", in the largest unit that divides it. */
struct duration_text {
    char text[sizeof "-9223372036854775808s"];
};

struct duration_text duration_format(int64_t ns);

/* A text that starts with a plus, such as "+lock:7d", adds to the present policy, or replaces the
 * parts that it names. Any other is copied. For the caller to free; NULL if there is no memory. */
char *policy_text_complete(const char present[static VARVE_POLICY_TEXT_SIZE], const char *text);
