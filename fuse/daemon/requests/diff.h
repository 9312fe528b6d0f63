#ifndef VARVE_FUSE_DAEMON_REQUESTS_DIFF_H
#define VARVE_FUSE_DAEMON_REQUESTS_DIFF_H

#include "fs/history/diff.h"

/* A diff_visitor whose context is a reply stream. */
int diff_send(void *replies, const struct diff_entry *found);

#endif
