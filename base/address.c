#include "base/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "zk://"
#define DIGITS "0123456789"
#define WORD DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-."

static const char *or_variable(const char *given, const char *name) {
    const char *const value = given ? given : getenv(name);
    return value && *value ? value : NULL;
}

struct credentials credentials_complete(const struct credentials *given) {
    const struct credentials some = given ? *given : (struct credentials){0};
    return (struct credentials){or_variable(some.cluster_key, "VARVE_CLUSTER_KEY"),
                                or_variable(some.ceph_conf, "CEPH_CONF"),
                                or_variable(some.ceph_id, "VARVE_CEPH_ID")};
}

bool address_is_cluster(const char *text) {
    return strncmp(text, SCHEME, strlen(SCHEME)) == 0;
}

/* Steps over host:port, where the host may be an IPv6 address in brackets. NULL if it is none. */
static const char *skip_host(const char *at) {
    const size_t inside = *at == '[' ? strspn(at + 1, WORD ":") : 0;
    const size_t len = inside > 0 && at[inside + 1] == ']' ? inside + 2 : strspn(at, WORD);
    if (len == 0 || at[len] != ':') return NULL;
    const char *const port = at + len + 1;
    const size_t digits = strspn(port, DIGITS);
    const unsigned long number = digits > 0 ? strtoul(port, NULL, 10) : 0;
    return number > 0 && number <= UINT16_MAX ? port + digits : NULL;
}

static int refuse(const char *text, const char *flaw, vv_error *err) {
    return vv_fail(err, -EINVAL, "%.200s %s; write " SCHEME "host:port[,host:port...]/name", text,
                   flaw);
}

int address_refuse_remote(const char *text, vv_error *err) {
    const char *const colon = text + strcspn(text, ":/");
    if (*colon != ':' || address_is_cluster(text)) return 0;
    if (strncasecmp(text, "zk:", strlen("zk:")) == 0)
        return refuse(text, "is not a cluster's address", err);
    return vv_fail(err, -EINVAL,
                   "%.100s looks like %s, but a store is a local directory or " SCHEME
                   "...; start a local path that has a colon with ./",
                   text, strncmp(colon, "://", strlen("://")) == 0 ? "a URL" : "HOST:PATH");
}

int address_parse(const char *text, struct address *out, const char **below, vv_error *err) {
    if (!address_is_cluster(text)) return refuse(text, "is not a cluster's store", err);
    const char *const hosts = text + strlen(SCHEME);
    const char *end = skip_host(hosts);
    while (end && *end == ',') end = skip_host(end + 1);
    if (!end || (*end && *end != '/')) return refuse(text, "lacks a host or a port", err);
    if (end - hosts > ADDRESS_MAX_HOSTS) return refuse(text, "lists too many hosts", err);
    const char *const name = end + (*end == '/');
    const size_t len = strcspn(name, "/");
    if (len == 0) return refuse(text, "lacks the store's name", err);
    if (len > ADDRESS_MAX_NAME || strspn(name, WORD) != len || *name == '.') {
        return vv_fail(err, -EINVAL,
                       "%.200s: a store's name has up to %d letters, digits, '_', '-' and, but not "
                       "first, '.'",
                       text, ADDRESS_MAX_NAME);
    }
    const char *const rest = name + len + strspn(name + len, "/");
    if (*rest && !below) return refuse(text, "goes on after the store's name", err);
    if (below) *below = rest;
    (void)snprintf(out->hosts, sizeof out->hosts, "%.*s", (int)(end - hosts), hosts);
    (void)snprintf(out->name, sizeof out->name, "%.*s", (int)len, name);
    (void)snprintf(out->text, sizeof out->text, "%.*s", (int)(name + len - text), text);
    return 0;
}
