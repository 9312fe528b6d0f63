/* The library's end of a session with a mount's daemon. Threads that share it make their calls one
 * at a time. A call is never sent twice: once the connection has failed, every call fails. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/vec.h"
#include "rpc/client/remote.h"
#include "rpc/messages.h"

/* What a struct varve is in this back end. */
struct connection {
    const struct backend *backend;
    atomic_bool has_unsynced; /* It has committed something since its last sync. */

    pthread_mutex_t tables_mu;         /* Guards the tables and their schemas. Comes before `mu`. */
    VEC(struct remote_table *) tables; /* By number. Some may be NULL. */
    struct remote_pin *pins;           /* Of chosen times, newest first. Also under tables_mu. */

    pthread_mutex_t mu; /* Guards the rest. Held from a call's first byte to its answer's last. */
    int fd;             /* -1 once it has failed. */
    struct buf received;
    bool was_unmounted; /* The daemon said so when it ended the session. */
};

/* What a struct varve_table is. */
struct remote_table {
    const struct backend *backend;
    struct connection *connection;
    uint32_t number;
    struct varve_table *parent; /* These two are zero unless it is a clone. */
    int64_t forked;
    const struct varve_schema *_Atomic latest;
    struct kept_schema *schemas; /* All that have been handed out. */
};

static inline struct connection *connection_of(struct varve *db) {
    return (struct connection *)db;
}

static inline const struct remote_table *remote_table_of(const struct varve_table *table) {
    return (const struct remote_table *)table;
}

/* -EINVAL if the table is another store's. NULL has the number 0. */
int connection_number_table(const struct connection *c, const struct varve_table *table,
                            uint32_t *number, vv_error *err);
void connection_free_tables(struct connection *c);

/* Makes a call about `table`, which may be NULL, and returns the answer's status. If an answer
 * came, even a failure, the caller owns *answer; so start that at NULL. `answer` itself may be
 * NULL. */
int connection_call(struct connection *c, const struct varve_table *table, Wire__Call *call,
                    Wire__Answer **answer, vv_error *err);

/* The same, on the table's own connection. */
static inline int remote_table_call(const struct varve_table *table, Wire__Call *call,
                                    Wire__Answer **answer, vv_error *err) {
    return connection_call(remote_table_of(table)->connection, table, call, answer, err);
}

/* The same for calls that are encoded already, of which only the last gets an answer. */
int connection_exchange(struct connection *c, vv_slice frames, Wire__Answer **answer,
                        vv_error *err);

/* Appends a call's frame. -E2BIG if it is more than a daemon takes. */
int connection_encode(const Wire__Call *call, struct buf *frames, vv_error *err);

static inline int connection_fail_malformed(vv_error *err) {
    return vv_fail(err, -EPROTO, "the daemon sent a malformed answer");
}

/* system_hold_rules, for reading the filesystem's past. NULL if the call fails. */
struct rules *remote_system_hold_rules(struct varve *db);
