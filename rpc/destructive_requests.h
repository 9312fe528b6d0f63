/* Which control requests can destroy history, and so need authority (table/authority.h). With such
 * a request a client sends its proof that it could write the store: a descriptor of the store's
 * lock file that it has opened for writing. */
#pragma once

#include "rpc/framing.h"
#include "table/authority.h"

/* Whether the request, or the session that it opens, may come to need authority. */
bool request_may_destroy(const Wire__Request *request);

/* The store whose history is at stake, if that is not the one that gets the request; or NULL. */
const char *request_other_store(const Wire__Request *request);

/* Refuses, before any work, a request that destroys history whatever the store holds. The handlers
 * of the others decide for themselves. */
int request_check_authority(const Wire__Request *request, const struct authority *authority,
                            vv_error *err);
