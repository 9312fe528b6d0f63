/* The commit record of a two-phase commit. The batch's leader creates it to commit. A node that has
 * prepared and hears no more, or its recovery, creates it to abort. Whichever is first stands. */
#pragma once

#include "base/vec.h"
#include "cluster/metastore/metastore.h"

struct decision_id {
    uint64_t leader;
    uint64_t serial;
};

/* -EAGAIN if it has been aborted. */
int decision_commit(struct writer_id *leader, struct decision_id id, int64_t time, vv_error *err);

/* Aborts it unless it has been committed. Gives its commit time, or 0 if it is aborted. */
int decision_force(struct writer_id *writer, struct decision_id id, int64_t *time, vv_error *err);

/* Once its leader has finished with it, and every node's log has its outcome. */
int decision_remove(struct writer_id *writer, struct decision_id id, vv_error *err);

typedef VEC(struct decision_id) decision_list;
int decisions_list(struct pool *pool, decision_list *out, vv_error *err);

/* The note that is logged with a prepared batch: the id, and in the leader's log the dedup record.
 */
void decision_put_note(struct buf *out, struct decision_id id, vv_slice dedup_record);
int decision_get_note(vv_slice note, struct decision_id *id, vv_slice *dedup_record, vv_error *err);
