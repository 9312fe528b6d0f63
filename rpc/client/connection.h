/* The library's end of a session. Threads take turns on it. A call is never sent twice: once the
 * connection has failed, every call does. */
#ifndef VARVE_RPC_CLIENT_CONNECTION_H
#define VARVE_RPC_CLIENT_CONNECTION_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/vec.h"
#include "rpc/client/remote.h"
#include "rpc/protocol.h"

/* A struct varve of this back end. */
struct connection {
    const struct backend *backend;
    atomic_bool has_unsynced; /* It has committed something since its last sync. */

    pthread_mutex_t tables_mu;         /* Guards the tables and their schemas. Comes before `mu`. */
    VEC(struct remote_table *) tables; /* By number. Some may be NULL. */

    pthread_mutex_t mu; /* Held from a call's first byte to its reply's last. */
    int fd;             /* -1 once it has failed. */
    bool was_unmounted; /* The daemon has said farewell. */
};

/* Likewise a struct varve_table. */
struct remote_table {
    const struct backend *backend;
    struct connection *connection;
    uint32_t number;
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

/* Start it zeroed. It can be used again, and is for reply_end whatever the outcome. */
struct reply {
    int64_t number;
    struct coder given; /* What the method gives, which may be something even after a failure. */
    struct buf bytes;
};

/* Frees the reply. Returns `status`, unless what was read from the reply was malformed. */
int reply_end(struct reply *reply, int status, vv_error *err);

/* Appends a call to `calls`: call_begin, then what its method adds, then call_end. */
size_t call_begin(struct buf *calls, struct call call);
void call_end(struct buf *calls, size_t begun);

/* Sends calls of which only the last has a reply, and returns that one's status. */
int connection_exchange(struct connection *c, const struct buf *calls, struct reply *reply,
                        vv_error *err);

/* The same for one call. `added` may be NULL, and is freed. */
int connection_call(struct connection *c, struct call call, struct buf *added, struct reply *reply,
                    vv_error *err);

/* For a call that adds nothing, and gives at most a number. `number` may be NULL. */
int connection_ask(struct connection *c, struct call call, int64_t *number, vv_error *err);

/* The same, about a table. */
int remote_table_ask(const struct varve_table *table, struct call call, int64_t *number,
                     vv_error *err);

/* Pins the time of a read that takes several calls. VARVE_PRESENT becomes an instant. */
int remote_table_pin(const struct varve_table *table, int64_t *as_of, struct varve_pin **out,
                     vv_error *err);

#endif
