/* The one time as of which a read that takes several calls is made. */
#ifndef VARVE_CLUSTER_CLIENT_READ_TIME_H
#define VARVE_CLUSTER_CLIENT_READ_TIME_H

#include "cluster/client/client.h"

/* Pins it. VARVE_PRESENT becomes a time after every commit so far to the range of rows. */
int read_time_pin(const struct cluster_table *t, vv_slice from_row, vv_slice end_row,
                  int64_t *as_of, struct varve_pin **out, vv_error *err);

/* Passes on a read's outcome. If a server has refused the time, the mirror learns why. */
int read_time_note_outcome(struct client *c, int status);

/* Whether to start a read again, because it is of the present and its time was removed before the
 * pin was posted. Start *tries at 0. */
bool read_time_should_retry(int64_t as_of, int status, unsigned *tries);

#endif
