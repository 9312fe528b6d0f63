/* The passphrase or key with which this process opens stores. It comes from the file that the
 * command line names, or else VARVE_KEY_FILE, or else the terminal. Once a process has asked for
 * one, it dumps no core and cannot be traced. For the main thread. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

enum {
    SECRET_MAX_BYTES = 8000
};

struct secret {
    size_t len;
    char bytes[SECRET_MAX_BYTES + sizeof "\r\n"];
};

int secret_choose_file(const char *path, vv_error *err); /* Only notes the path. */
const char *secret_file(void);                           /* Or VARVE_KEY_FILE, or NULL. */
void secret_stop_asking(void);                           /* Never prompts from now on. */

/* Reads the secret only once, so the file may be a pipe. Gives an empty one if there is no source.
 * *out is good until secret_forget. */
int secret_for_encrypted_store(vv_slice *out, vv_error *err);

/* The same, but prompts only if store_is_encrypted says so. That may fork; see there. */
int secret_for_store(const char *store, vv_slice *out, vv_error *err);

/* The same for a store that is to be encrypted, so it asks twice, and must find one. */
int secret_for_new_store(vv_slice *out, vv_error *err);

void secret_forget(void);

/* A second secret, from `file` or else asked for twice. `flag` is how to name a file. Wipe *out
 * whatever the outcome. */
int secret_read_new(const char *file, const char *flag, struct secret *out, vv_error *err);
void secret_wipe(struct secret *secret);

static inline vv_slice secret_slice(const struct secret *secret) {
    return slice_of(secret->bytes, secret->len);
}
