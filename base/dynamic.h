/* Loads a shared library when it is first needed. A cluster's libraries are large, and a local
 * store should neither wait for them nor need them installed. */
#pragma once

#include "base/error.h"

struct dynamic_library {
    const char *file;
    const char *package; /* Debian's, for the message. */
    const char *const *names;
    size_t count;
    void *functions; /* A structure of as many function pointers, in that order. */
    bool is_loaded;
};

/* Any thread may call it, and again. The library is never unloaded. */
int dynamic_load(struct dynamic_library *library, vv_error *err);
