/* The seconds in which a cluster has changed: the rows of that table, and those that are posted. */
#ifndef VARVE_CLUSTER_CLIENT_CHANGES_TABLE_H
#define VARVE_CLUSTER_CLIENT_CHANGES_TABLE_H

#include "cluster/client/client.h"

/* For a mirror's sharing.visit_seconds. */
int client_visit_seconds(void *shared, int64_t from, second_visitor *visit, void *context,
                         vv_error *err);

/* Moves the posted ones into the table. With `filed`, and if there are any, it files the next few
 * seconds in advance too, and lists them all there, in order. */
int client_write_seconds(struct client *c, time_list *written, vv_error *err);

/* As changes_prune. */
int client_prune_seconds(struct client *c, vv_error *err);

#endif
