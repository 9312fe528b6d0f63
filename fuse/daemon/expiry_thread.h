/* The daemon's thread that frees what directories no longer keep: see fs/undo/expiry.h. */
#pragma once

#include "fs/core/fs.h"

struct expiry_thread;

/* It does nothing while the store is read-only. Borrows `fs` until it is stopped. */
int expiry_thread_start(struct fs *fs, struct expiry_thread **out, vv_error *err);
void expiry_thread_stop(struct expiry_thread *t); /* Accepts NULL. */
