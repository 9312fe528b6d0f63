/* Loads a shared library when it is first needed. The optional libraries are large, and a plain
 * mount should neither wait for them nor need them installed. */
#pragma once

#include "base/error.h"

struct dynamic_library {
    const char *file;
    const char *purpose; /* What needs it, and Debian's package, for the message. */
    const char *package;
    const char *const *names;
    size_t count;
    void *functions; /* A structure of as many function pointers, in that order. */
    bool is_loaded;
};

/* Any thread may call it, and again. The library is never unloaded. */
int dynamic_load(struct dynamic_library *library, vv_error *err);
