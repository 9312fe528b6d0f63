/* The lines of the file to import, as UTF-8, unless its encoding is "binary". */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct source;

/* `path` may be "-". Reads a pipe to its end at once, into a temporary file: whatever writes to it
 * may be holding the very store that is about to be opened. */
int source_open(const char *path, const char *encoding, struct source **out, vv_error *err);
void source_close(struct source *s); /* Accepts NULL. */

/* Returns 1 for a line with its LF, CRLF or CR, which is borrowed until the next call; or 0 at the
 * end. The first has no byte-order mark. Never fails with -EINVAL. */
int source_next(struct source *s, vv_slice *line, vv_error *err);

uint64_t source_line(const struct source *s);   /* The number of the last line, from 1. */
uint64_t source_offset(const struct source *s); /* The bytes of all lines so far. */

/* All that is read stays in memory, and can be read again, until source_stop_keeping. */
void source_rewind(struct source *s);
void source_stop_keeping(struct source *s);

int source_restart(struct source *s, vv_error *err); /* Reads the file anew, as if just opened. */
