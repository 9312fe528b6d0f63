#include "rpc/tcp.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SILENCE_S = 5, /* After this long a peer is probed, and after four times as long given up. */
};

static bool is_port(const char *text) {
    return *text && strspn(text, "0123456789") == strlen(text) &&
           strtoul(text, NULL, 10) <= UINT16_MAX;
}

static int resolve(const char *where, struct addrinfo **out, vv_error *err) {
    char copy[NI_MAXHOST];
    (void)snprintf(copy, sizeof copy, "%s", where);
    char *const bracket = *copy == '[' ? strchr(copy, ']') : NULL;
    char *const colon = strchr(bracket ? bracket : copy, ':');
    if (colon) *colon = '\0';
    if (bracket) *bracket = '\0';
    const char *const port = colon ? colon + 1 : "0";
    if (!is_port(port) || !*copy)
        return vv_fail(err, -EINVAL, "'%.100s' is not HOST, HOST:PORT or [IPV6]:PORT", where);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const int status = getaddrinfo(copy + (bracket != NULL), port, &hints, out);
    return status ? vv_fail(err, -EINVAL, "'%.100s': %s", where, gai_strerror(status)) : 0;
}

static int name_own_end(int fd, bool with_port, struct endpoint *out, vv_error *err) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[64];
    char port[8];
    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return vv_fail(err, -EINVAL, "cannot tell a socket's address");
    if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        return vv_fail(err, -EINVAL, "%s is no address for others to reach; name this machine's",
                       host);
    const bool is_v6 = address.ss_family == AF_INET6;
    (void)snprintf(out->text, sizeof out->text, "%s%s%s%s%s", is_v6 ? "[" : "", host,
                   is_v6 ? "]" : "", with_port ? ":" : "", with_port ? port : "");
    return 0;
}

static int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value);
}

/* Returns `fd`, or closes it after a failure. */
static int keep_unless(int status, int fd) {
    if (status < 0 && fd >= 0) close(fd);
    return status < 0 ? status : fd;
}

int tcp_listen(const char *where, struct endpoint *bound, vv_error *err) {
    struct addrinfo *at = NULL;
    if (resolve(where, &at, err) < 0) return vv_error_code(err);
    const int fd = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int status = fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) < 0 ||
                         bind(fd, at->ai_addr, at->ai_addrlen) < 0
                     ? vv_fail_errno(err, "cannot listen on %s", where)
                     : name_own_end(fd, true, bound, err);
    if (status == 0 && listen(fd, SOMAXCONN) < 0)
        status = vv_fail_errno(err, "cannot listen on %s", where);
    freeaddrinfo(at);
    return keep_unless(status, fd);
}

static int tune(int fd, vv_error *err) {
    const struct timeval wait = {.tv_usec = TCP_WAIT_MS * 1000};
    if (set_option(fd, IPPROTO_TCP, TCP_NODELAY, true) < 0 ||
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, SILENCE_S) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, SILENCE_S) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 4 * SILENCE_S * 1000) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) < 0)
        return vv_fail_errno(err, "set up a connection");
    return 0;
}

int tcp_accept(int listener, vv_error *err) {
    const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno == ECONNABORTED) errno = EAGAIN;
    return keep_unless(fd < 0 ? vv_fail_errno(err, "accept a connection") : tune(fd, err), fd);
}

int tcp_connect(const struct endpoint *to, struct patience patience, vv_error *err) {
    struct addrinfo *at = NULL;
    if (resolve(to->text, &at, err) < 0) return vv_error_code(err);
    const int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int status = fd < 0 ? vv_fail_errno(err, "make a socket") : tune(fd, err);
    while (status == 0 && connect(fd, at->ai_addr, at->ai_addrlen) < 0 && errno != EISCONN) {
        if (errno != EINPROGRESS && errno != EALREADY && errno != EINTR)
            status = vv_fail_errno(err, "connect to %s", to->text);
        else if (!patience.goes_on(patience.context))
            status = vv_fail(err, -ETIMEDOUT, "%s does not answer", to->text);
    }
    freeaddrinfo(at);
    return keep_unless(status, fd);
}

int tcp_find_own_host(const struct endpoint *toward, struct endpoint *out, vv_error *err) {
    struct addrinfo *at = NULL;
    if (resolve(toward->text, &at, err) < 0) return vv_error_code(err);
    const int fd = socket(at->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const int status = fd < 0 || connect(fd, at->ai_addr, at->ai_addrlen) < 0
                           ? vv_fail_errno(err, "find a route to %s", toward->text)
                           : name_own_end(fd, false, out, err);
    if (fd >= 0) close(fd);
    freeaddrinfo(at);
    return status;
}
