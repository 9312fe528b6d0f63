#ifndef VARVE_FUSE_DAEMON_REQUESTS_DIFF_H
#define VARVE_FUSE_DAEMON_REQUESTS_DIFF_H

#include "fs/history/diff.h"

/* A past_difference_visitor whose context is an outbox. */
int diff_send(void *outbox, const struct past_difference *found);

#endif
