/* What the store itself, and a cluster's server, can do with a batch beyond the public API. */
#ifndef VARVE_TABLE_BATCH_H
#define VARVE_TABLE_BATCH_H

#include "region/region_set.h"

enum batch_reach {
    BATCH_USERS_TABLES,
    BATCH_SYSTEM_TABLES, /* Those of the filesystem too. */
    BATCH_ANY_TABLE,
};

int batch_new_reaching(struct varve *db, enum batch_reach reach, struct varve_batch **out,
                       vv_error *err);

/* For a batch that is part of a larger one: what a message is to call its next condition. */
void batch_number_next_condition(struct varve_batch *batch, uint32_t number);

int batch_commit_witnessed(struct varve_batch *batch, struct commit_hook *commit_hook,
                           vv_error *err);

/* May read the present and add plain puts. No other commit comes between that and this one. */
typedef int batch_completer(void *context, struct varve_batch *batch, vv_error *err);

/* As varve_batch_commit, once `complete` has had its turn. `witness` may be NULL. */
int batch_complete_and_commit(struct varve_batch *batch, batch_completer *complete, void *context,
                              struct commit_hook *commit_hook, vv_error *err);

#endif
