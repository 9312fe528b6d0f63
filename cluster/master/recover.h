/* Sees to members whose leases have ended. */
#ifndef VARVE_CLUSTER_MASTER_RECOVER_H
#define VARVE_CLUSTER_MASTER_RECOVER_H

#include "base/cipher.h"
#include "cluster/metastore/membership.h"

/* Fences all of them, and replaces the list's content with them. Only then may any be recovered:
 * one may be a master that is at it too. */
int recover_fence_dead(struct author *author, struct lease *lease, member_list *out, vv_error *err);

struct recovery {
    struct author *author;
    const struct cipher_key *key; /* The store's, or NULL. */
    bool is_alone;                /* The author has the store to itself, and it may be repaired. */
};

/* Replays a fenced member's log into sorted files, settles a batch that it had prepared, stores its
 * receipts, leaves its regions to be given out, and takes it off the roster. After a failure, it
 * can be done again. */
int recover_member(const struct recovery *how, const struct member_record *dead, vv_error *err);

#endif
