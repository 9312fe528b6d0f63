/* Chooses and pins the time of a read that takes several calls, so that all of them see one
 * state. */
#pragma once

#include "cluster/client/client.h"

/* VARVE_PRESENT becomes a time that is after every commit so far to that range of rows. */
int read_time_pin(const struct cluster_table *t, vv_slice from_row, vv_slice end_row,
                  int64_t *as_of, struct varve_pin **out, vv_error *err);

/* Returns `status`. If a node has refused the time, it refreshes the mirror's rules first, so that
 * the client does not choose that time again. */
int read_time_note_outcome(struct client *c, int status);

/* Whether to start a read again, because it is of the present and its time was removed before the
 * pin was posted. Start *tries at 0. */
bool read_time_should_retry(int64_t as_of, int status, unsigned *tries);
