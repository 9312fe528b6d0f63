/* What a run has changed, for the lines that `varve run` ends with. */
#pragma once

#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/run_ioctl.h"

/* Fills both summaries of `out` with the changes at and below the directory. The run must have
 * ended. It gives up if the request is interrupted. */
int run_summarize(fuse_req_t req, fuse_ino_t dir, uint32_t run, struct run_end *out, vv_error *err);
