/* Temporary files, in TMPDIR or else /var/tmp, since /tmp is often memory. They have no name, so
 * they go when they are closed or the process dies. Each is encrypted with a key that is only in
 * memory, since its blocks outlast it, and the store may be encrypted for that very reason.
 *
 * A file is written to its end, and only then read, as often as need be. It seeks only to its
 * start. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/slice.h"

int temp_file_open(FILE **out, vv_error *err);
int temp_file_write(FILE *file, vv_slice bytes, vv_error *err);
int temp_file_rewind(FILE *file, vv_error *err);

/* Returns 1 for exactly `len` bytes, which is not 0; or 0 at the end. */
int temp_file_read(FILE *file, void *out, size_t len, vv_error *err);

void temp_file_close(FILE *file); /* Accepts NULL. */
