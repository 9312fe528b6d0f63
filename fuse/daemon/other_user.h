/* A client of the shared socket: a user other than the daemon's own and root. */
#pragma once

#include "fuse/daemon/covered_paths.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/kernel/proofs.h"

/* Start it zeroed. */
struct other_user {
    struct ucred peer;
    gid_t *groups; /* The supplementary ones, as they were when it connected. */
    size_t group_count;
    struct proof proof;
    struct buf top; /* The path of the proof's directory. */
    covered_paths covered;
};

/* Challenges the client as rpc/mount_proof.h says, and receives its request, which the caller owns.
 * It waits only for some seconds, and takes no request that is long or comes without a proof. */
int other_user_receive(struct other_user *user, int fd, struct mounts *mounts, Wire__Request **out,
                       vv_error *err);

/* Fails unless the user may make the request, and otherwise limits the service to what they have
 * reached. The service then borrows `user`. */
int other_user_admit(struct other_user *user, const Wire__Request *request, struct service *service,
                     vv_error *err);

void other_user_free(struct other_user *user);
