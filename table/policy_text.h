/* What the commands need of a policy's text beyond the public API. */
#pragma once

#include "varve.h"

/* A duration as a policy spells it, such as "48h", in the largest unit that divides it. */
struct duration_text {
    char text[sizeof "-9223372036854775808s"];
};

struct duration_text duration_format(int64_t ns);
