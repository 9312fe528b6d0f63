#include "rpc/tls_channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDENTITY "varve"

enum {
    MAX_KEPT_BYTES = 64 << 10
};

struct tls {
    SSL_CTX *context;
    BIO_METHOD *socket;
    struct cipher_key key;
};

struct channel {
    struct tls *tls;
    SSL *ssl;
    int fd;
    struct patience patience;
    int cause; /* The errno of the socket's failure, or 0. */
    struct buf frame;
};

/* ---- The socket. OpenSSL's own BIO raises SIGPIPE, and cannot ask whether to wait on. ---- */

static bool tries_again(struct channel *c, ssize_t moved) {
    const int cause = moved == 0 ? ECONNRESET : errno;
    if (cause == EINTR || (cause == EAGAIN && c->patience.goes_on(c->patience.context)))
        return true;
    c->cause = cause == EAGAIN ? ETIMEDOUT : cause;
    return false;
}

static int write_socket(BIO *bio, const char *bytes, int len) {
    struct channel *const c = BIO_get_data(bio);
    ssize_t sent = 0;
    while ((sent = send(c->fd, bytes, (size_t)len, MSG_NOSIGNAL)) <= 0)
        if (!tries_again(c, sent)) return -1;
    return (int)sent;
}

static int read_socket(BIO *bio, char *bytes, int len) {
    struct channel *const c = BIO_get_data(bio);
    ssize_t got = 0;
    while ((got = recv(c->fd, bytes, (size_t)len, 0)) <= 0)
        if (!tries_again(c, got)) return -1;
    return (int)got;
}

static long control_socket(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* ---- The key ---- */

static unsigned give_key(SSL *ssl, unsigned char *key, unsigned room) {
    const struct channel *const c = SSL_get_app_data(ssl);
    if (room < KEY_BYTES) return 0;
    memcpy(key, c->tls->key.bytes, KEY_BYTES);
    return KEY_BYTES;
}

static unsigned give_client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_room,
                                unsigned char *key, unsigned room) {
    (void)hint;
    (void)snprintf(identity, identity_room, IDENTITY);
    return give_key(ssl, key, room);
}

static unsigned give_server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned room) {
    return strcmp(identity, IDENTITY) == 0 ? give_key(ssl, key, room) : 0;
}

static bool set_up(struct tls *tls) {
    tls->context = SSL_CTX_new(TLS_method());
    tls->socket = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "varve");
    if (!tls->context || !tls->socket) return false;
    SSL_CTX_set_psk_client_callback(tls->context, give_client_key);
    SSL_CTX_set_psk_server_callback(tls->context, give_server_key);
    SSL_CTX_set_read_ahead(tls->context, true);
    /* A pre-shared key from these callbacks works only with SHA-256. */
    return SSL_CTX_set_min_proto_version(tls->context, TLS1_3_VERSION) &&
           SSL_CTX_set_ciphersuites(tls->context, "TLS_AES_128_GCM_SHA256") &&
           SSL_CTX_set_num_tickets(tls->context, 0) &&
           BIO_meth_set_write(tls->socket, write_socket) &&
           BIO_meth_set_read(tls->socket, read_socket) &&
           BIO_meth_set_ctrl(tls->socket, control_socket);
}

int tls_new(const struct cipher_key *key, struct tls **out, vv_error *err) {
    struct tls *const tls = calloc(1, sizeof *tls);
    if (tls) tls->key = *key;
    if (!tls || !set_up(tls)) {
        tls_free(tls);
        return vv_fail(err, -ENOMEM, "cannot set up TLS");
    }
    *out = tls;
    return 0;
}

void tls_free(struct tls *tls) {
    if (!tls) return;
    SSL_CTX_free(tls->context);
    BIO_meth_free(tls->socket);
    cipher_key_wipe(&tls->key);
    free(tls);
}

/* ---- Channels ---- */

static int fail(const struct channel *c, vv_error *err) {
    const char *const reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (c->cause) return vv_fail(err, -c->cause, "%s", strerror(c->cause));
    return vv_fail(err, -EPROTO, "TLS: %s", reason ? reason : "the peer hung up");
}

static int shake_hands(struct channel *c, enum channel_side side, vv_error *err) {
    BIO *const bio = c->ssl ? BIO_new(c->tls->socket) : NULL;
    if (!bio) return vv_fail_memory(err);
    BIO_set_data(bio, c);
    BIO_set_init(bio, true);
    SSL_set_bio(c->ssl, bio, bio);
    SSL_set_app_data(c->ssl, c);
    ERR_clear_error();
    const bool is_done = (side == CHANNEL_CLIENT ? SSL_connect(c->ssl) : SSL_accept(c->ssl)) == 1;
    if (!is_done && c->cause) return fail(c, err);
    ERR_clear_error();
    /* A handshake that went by a certificate instead proves nothing. */
    if (is_done && SSL_session_reused(c->ssl)) return 0;
    return vv_fail(err, -EKEYREJECTED, "the peer does not have the same cluster key");
}

int channel_open(struct tls *tls, int fd, enum channel_side side, struct patience patience,
                 struct channel **out, vv_error *err) {
    struct channel *const c = malloc(sizeof *c);
    if (!c) return vv_fail_memory(err);
    *c = (struct channel){.tls = tls, .ssl = SSL_new(tls->context), .fd = fd, .patience = patience};
    if (shake_hands(c, side, err) < 0) {
        channel_close(c);
        return vv_error_code(err);
    }
    *out = c;
    return 0;
}

/* It sends no close_notify, since a frame's length already tells whether it is whole. */
void channel_close(struct channel *c) {
    if (!c) return;
    SSL_free(c->ssl);
    buf_free(&c->frame);
    free(c);
}

static void empty_frame(struct channel *c) {
    if (c->frame.capacity > MAX_KEPT_BYTES) buf_free(&c->frame);
    buf_clear(&c->frame);
}

int channel_send(struct channel *c, const ProtobufCMessage *message, struct patience patience,
                 vv_error *err) {
    c->patience = patience;
    int status = wire_encode_within(message, CHANNEL_MAX_BODY, &c->frame, err);
    if (status == 0 && SSL_write(c->ssl, c->frame.ptr, (int)c->frame.len) <= 0)
        status = fail(c, err);
    empty_frame(c);
    return status;
}

static int receive_bytes(struct channel *c, size_t len, vv_error *err) {
    uint8_t *const bytes = buf_extend(&c->frame, len);
    if (!bytes) return vv_fail_memory(err);
    for (size_t done = 0, got = 0; done < len; done += got)
        if (!SSL_read_ex(c->ssl, bytes + done, len - done, &got)) return fail(c, err);
    return 0;
}

static ProtobufCMessage *receive(struct channel *c, const ProtobufCMessageDescriptor *type,
                                 struct patience patience, vv_error *err) {
    c->patience = patience;
    int size = receive_bytes(c, WIRE_HEADER_SIZE, err);
    if (size == 0) size = wire_body_size_within(c->frame.ptr, CHANNEL_MAX_BODY, err);
    if (size > 0) size = receive_bytes(c, (size_t)size, err);
    vv_slice frame = buf_slice(&c->frame);
    ProtobufCMessage *const message =
        size < 0 ? NULL : wire_decode_within(&frame, type, CHANNEL_MAX_BODY, err);
    empty_frame(c);
    return message;
}

int channel_receive_call(struct channel *c, struct patience patience, Wire__Call **out,
                         vv_error *err) {
    ProtobufCMessage *const message = receive(c, &wire__call__descriptor, patience, err);
    if (!message) return vv_error_code(err);
    *out = VV_CONTAINER(message, Wire__Call, base);
    return 0;
}

int channel_receive_answer(struct channel *c, struct patience patience, Wire__Answer **out,
                           vv_error *err) {
    ProtobufCMessage *const message = receive(c, &wire__answer__descriptor, patience, err);
    if (!message) return vv_error_code(err);
    *out = VV_CONTAINER(message, Wire__Answer, base);
    return 0;
}

bool channel_await(struct channel *c, int timeout_ms) {
    struct pollfd readable = {.fd = c->fd, .events = POLLIN};
    return SSL_has_pending(c->ssl) || TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) != 0;
}
