/* A connection to the in-memory engines, on which any thread may have requests under way. They are
 * served in order. */
#pragma once

#include <pthread.h>

#include "tests/cluster/memory/messages.h"
#include "tests/cluster/memory/world.h"

struct connection;

/* A request fails with -ETIMEDOUT after `timeout_ms`. A connection to ZooKeeper also pings. */
struct connection *connection_open(enum network network, uint32_t timeout_ms);
void connection_close(struct connection *c);

/* Whether any reply has been -ENOLCK. */
bool connection_has_expired(const struct connection *c);

struct request {
    struct buf body; /* The caller fills it before sending, and finds the reply in it afterwards. */

    struct connection *connection;
    struct message_header header;
    int64_t deadline_ns;
    pthread_cond_t answered;
    bool is_answered; /* These two are under the connection's mutex. */
    struct request *next;
    int status;
};

/* Starts the body with the name PREFIXNAME. */
struct request request_named(const char *prefix, const char *name);

/* It must then be waited for, once, and must not move until then. */
void request_send(struct connection *c, struct request *r, enum request_kind kind);
bool request_is_answered(struct request *r);
int request_wait(struct request *r);

int request_call(struct connection *c, struct request *r, enum request_kind kind);
