/* Finds out whether the client of a connection may destroy history. */
#pragma once

#include "fuse/daemon/requests/service.h"

/* Sets service->authority for its sender, and fails if that rules the request out. `proof_fd` is
 * the descriptor that came with the request, or -1. */
int client_authority_admit(struct service *service, int proof_fd, const Wire__Request *request,
                           vv_error *err);
