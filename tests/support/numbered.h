/* Names that end in a number, such as "dir/12". */
#pragma once

#include <stdio.h>

struct numbered {
    char text[sizeof "user.4294967295"];
};

static inline struct numbered numbered(const char *prefix, unsigned number) {
    struct numbered name;
    (void)snprintf(name.text, sizeof name.text, "%s%u", prefix, number);
    return name;
}
