/* The pen: the right to change what all of a cluster shares, such as the catalog. One thread in the
 * cluster has it at a time. Whoever waits too long takes it away, which is safe, since a change
 * that is made with it requires it. */
#ifndef VARVE_CLUSTER_METASTORE_CATALOG_LOCK_H
#define VARVE_CLUSTER_METASTORE_CATALOG_LOCK_H

#include "cluster/metastore/metastore.h"

/* For the calling thread. Read what is to be changed only afterwards. */
int pen_take(struct author *author, vv_error *err);

/* -EAGAIN if it has been taken away. Either way the thread no longer has it. */
int pen_put_down(struct author *author, vv_error *err);

/* The token under which the calling thread has it, or 0. */
uint64_t pen_token(void);

/* board_begin for a change that needs the pen. Its commit is -EPERM if the calling thread has not
 * taken that, and -EAGAIN if it has been taken away. */
struct board_change pen_begin(struct author *author);

/* Once these have returned, nothing more is changed under the token; or under whichever was in use,
 * which is given time to finish. */
int pen_revoke(struct author *author, uint64_t token, vv_error *err);
int pen_await(struct author *author, vv_error *err);

/* Frees it if that member has it, so that nobody waits for one who is known to be dead. */
int pen_revoke_from(struct author *author, uint64_t member, vv_error *err);

#endif
