/* Which requests are open to users other than the mount's owner and root. */
#pragma once

#include "rpc/framing.h"

bool request_is_shared(const Wire__Request *request);
