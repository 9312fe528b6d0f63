/* Readies a dead node's log for a repair, which takes it for a local store's, and so knows of
 * neither dedup records nor prepared batches. */
#ifndef VARVE_CLUSTER_MASTER_DAMAGED_LOG_H
#define VARVE_CLUSTER_MASTER_DAMAGED_LOG_H

#include "cluster/metastore/metastore.h"

/* Stores the dedup records that can still be read. If the log ends with a prepared batch that was
 * decided, adds the record that commits it. `env` shows that log, and has the store's key. It can
 * be done again. */
int damaged_log_settle(struct writer_id *writer, uint64_t node, struct env *env, vv_error *err);

#endif
