/* Which requests are open to users other than the mount's owner and root. */
#pragma once

#include "rpc/framing.h"

bool request_is_shared(const Wire__Request *request);

/* -EACCES unless each path of a shared request is at or below `top`. */
int request_check_paths(const Wire__Request *request, const char *top, vv_error *err);
