/* Opens a library handle for a command that works on the store in its own process. */
#pragma once

#include "base/error.h"

/* As varve_open, but it finds the secret if one is needed, and waits for a store that is busy. */
int open_target(const char *target, struct varve_options options, struct varve **out,
                vv_error *err);
