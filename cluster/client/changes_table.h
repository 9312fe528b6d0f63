/* The index of the seconds in which a cluster's store has changed. Nodes post new seconds to the
 * metastore, and the master later moves them into the table varve.changes. */
#pragma once

#include "cluster/client/client.h"

/* Visits the seconds of both places, in order. It is the mirror's sharing.visit_seconds. */
int client_visit_seconds(void *shared, int64_t from, second_visitor *visit, void *context,
                         vv_error *err);

/* Moves the posted seconds into the table. Unless `written` is NULL, it adds them to that sorted
 * list; and if the store is being changed, it writes the next few seconds in advance too, so that a
 * copy which is about to begin finds the table complete. */
int client_write_seconds(struct client *c, time_list *written, vv_error *err);

/* Deletes the rows that retention has made needless, as changes_prune does for a local store. */
int client_prune_seconds(struct client *c, vv_error *err);
