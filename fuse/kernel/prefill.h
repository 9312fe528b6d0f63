/* Hands the kernel a small file's content as it is opened. That spares the READ, and the GETATTR by
 * which the kernel follows one. */
#pragma once

#include "fuse/kernel/libfuse.h"

struct prefill;

struct prefill *prefill_new(void); /* NULL if there is no memory. */
void prefill_free(struct prefill *p);

/* For every open of a file, before its reply; and for its release. All but the first take the
 * kernel's id. */
void prefill_open(fuse_req_t req, uint64_t own_id, const struct fuse_file_info *file);
void prefill_release(struct prefill *p, uint64_t id);

/* The kernel has, or is about to have, no pages of the node. Waits while it is being given some. */
void prefill_forget(struct prefill *p, uint64_t id);
