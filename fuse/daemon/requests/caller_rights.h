/* The rights with which a restore or an undo acts for the sender of its request. */
#pragma once

#include "fs/undo/user_rights.h"
#include "fuse/daemon/requests/service.h"

struct caller_rights {
    const struct user_rights *user; /* NULL for the owner and root. */

    struct user_rights rights; /* What that points at. */
    struct access_rules rules;
};

/* Borrows the service. Close it whatever the outcome, and do not move it before. */
int caller_rights_open(const struct service *service, struct caller_rights *out, vv_error *err);
void caller_rights_close(struct caller_rights *c);
