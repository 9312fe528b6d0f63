/* The mount's side of rpc/mount_proof.h: it notes where the user who answers a challenge stands.
 * Any thread may call these. */
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "fs/core/branches.h"
#include "rpc/unix_socket.h"

/* Whoever sends the challenge owns this, and sets the first two. */
struct proof {
    uint64_t challenge;
    uid_t uid;

    bool is_given;  /* If so, the rest is set. */
    bool may_write; /* Neither the mount nor the bind mount that the user came by is read-only. */
    dev_t device;
    char branch[FS_MAX_BRANCH_NAME + 1]; /* Empty for the main tree. */
    uint64_t dir;

    struct link link;
};

/* Those that the mounts of a store await. */
struct proofs {
    struct abstract_name socket; /* Constant. */
    atomic_bool is_offered;      /* Set once any of them has admitted other users. */
    pthread_mutex_t mu;          /* Guards the list, and what is on it. */
    struct link awaited;
};

void proofs_init(struct proofs *all);
void proofs_destroy(struct proofs *all);

/* The proof is borrowed between these two, and may be read after the second. */
void proofs_await(struct proofs *all, struct proof *proof);
void proofs_stop_awaiting(struct proofs *all, struct proof *proof);

/* For the requests about extended attributes. The first says whether a name is one of ours. The
 * second returns the value's length. Removing always fails. */
struct fuse_req;
bool proofs_have_xattr(const char *name);
ssize_t proofs_get_xattr(struct fuse_req *req, uint64_t id, const char *name,
                         char value[static FS_MAX_XATTR]);
int proofs_remove_xattr(struct fuse_req *req, uint64_t id, const char *name);
