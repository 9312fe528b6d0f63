/* The store and the table that a table command has open, which its first two operands name. */
#pragma once

#include "base/buf.h"
#include "tools/common/command.h"

enum session_operand {
    OPERAND_TARGET,
    OPERAND_TABLE,
    OPERAND_ROW,
    OPERAND_COLUMN,
    OPERAND_NEW_TABLE = OPERAND_ROW,
};

enum session_mode {
    SESSION_READ, /* Shares an unmounted store with other readers. */
    SESSION_WRITE,
};

extern const struct flag session_at_flag; /* For the commands that can read the past. */

struct session {
    struct varve *db;
    int64_t as_of;                     /* What --at says, kept readable; or VARVE_PRESENT. */
    struct varve_table *table;         /* After session_open_store, NULL until it is found. */
    const struct varve_schema *schema; /* The table's, as of that time. */
    enum session_mode mode;
    struct varve_pin *pin;
};

/* Whether the name is that of a system table. */
bool session_is_reserved(const char *name);

/* Opens the store, directly or through its mount. Waits while it is busy, and gets the passphrase
 * if one is needed. `s` is for session_close whatever the outcome. */
int session_open_store(struct session *s, const struct arguments *arguments, enum session_mode mode,
                       vv_error *err);

/* Finds the table. A system table can only be read. */
int session_find_table(struct session *s, const struct arguments *arguments, vv_error *err);

/* The same for any table of the present. */
int session_use_table(struct session *s, const char *name, vv_error *err);

/* Sets as_of to what --at says, if it is given. session_find_table does so by itself. */
int session_pin_time(struct session *s, const struct arguments *arguments, vv_error *err);

/* Sets as_of, unless --at has, so that several reads agree with each other. */
int session_pin_present(struct session *s, vv_error *err);

/* Follows work whose outcome was `rc` and *err: makes what was written durable, and closes the
 * store. Returns the first failure, or else `rc`. */
int session_close(struct session *s, int rc, vv_error *err);

/* Opens the store, finds the table, does `work`, and closes. */
typedef int session_work(struct session *s, const struct arguments *arguments, vv_error *err);
int session_run(const struct arguments *arguments, enum session_mode mode, session_work *work,
                vv_error *err);

/* Appends a whole file, or standard input for "-". Past `limit`, says that `what` is too long. Call
 * it before opening the store, which the command that writes to the pipe may be waiting for. */
int input_read(const char *path, size_t limit, const char *what, struct buf *out, vv_error *err);
