/* Frames over TLS 1.3, between processes that share a key. There are no certificates: the handshake
 * itself proves that both have the key, and each connection gets keys of its own. One thread at a
 * time uses a channel, which after any failure is good only for closing. */
#pragma once

#include "base/cipher.h"
#include "rpc/messages.h"
#include "rpc/tcp.h"

enum {
    CHANNEL_MAX_BODY = 2 * VARVE_MAX_BATCH + (1 << 20) /* A batch, with as much again of blobs. */
};

struct tls; /* Any thread may use it. */

int tls_new(const struct cipher_key *key, struct tls **out, vv_error *err);
void tls_free(struct tls *tls); /* Accepts NULL. */

struct channel;

enum channel_side {
    CHANNEL_CLIENT,
    CHANNEL_SERVER,
};

/* Shakes hands on a socket of tcp.h, which it borrows. -EKEYREJECTED if the keys differ. */
int channel_open(struct tls *tls, int fd, enum channel_side side, struct patience patience,
                 struct channel **out, vv_error *err);
void channel_close(struct channel *c); /* Accepts NULL. */

/* Neither raises SIGPIPE. The caller owns what is received. */
int channel_send(struct channel *c, const ProtobufCMessage *message, struct patience patience,
                 vv_error *err);
int channel_receive_call(struct channel *c, struct patience patience, Wire__Call **out,
                         vv_error *err);
int channel_receive_answer(struct channel *c, struct patience patience, Wire__Answer **out,
                           vv_error *err);

/* Whether bytes, or the end, have come within that time, which may be -1 for any. */
bool channel_await(struct channel *c, int timeout_ms);
