/* Fences and recovers nodes whose leases have ended. */
#pragma once

#include "base/cipher.h"
#include "cluster/metastore/membership.h"

/* Fences all of them, and replaces the list's content with them unless it is NULL. None may be
 * recovered until all are fenced, since one may be a frozen master that was recovering another. */
int recover_fence_dead(struct writer_id *writer, struct lease *lease, node_list *out,
                       vv_error *err);

struct recovery {
    struct writer_id *writer;
    const struct cipher_key *key; /* The store's, or NULL. */
    bool is_exclusive;            /* The writer has exclusive access, as for a repair. */
};

/* Replays a fenced node's log into sorted files, settles a batch that it had prepared, stores its
 * dedup records, leaves its regions without an owner, and removes it from the membership. After a
 * failure, it can be done again. */
int recover_node(const struct recovery *how, const struct node_record *dead, vv_error *err);

/* Readies a dead node's log for a repair, which knows of neither dedup records nor prepared
 * batches. Stores the dedup records that can still be read. If the log ends with a prepared batch
 * that was decided, adds the record that commits it. `env` shows that log, and has the store's key.
 * It can be done again. */
int damaged_log_settle(struct writer_id *writer, uint64_t node, struct env *env, vv_error *err);
