/* How a cluster's store is named: zk://host:port[,host:port...]/name. */
#pragma once

#include "base/error.h"

enum {
    ADDRESS_MAX_HOSTS = 1000, /* Bytes, in both. */
    ADDRESS_MAX_NAME = 64,
};

struct address {
    char hosts[ADDRESS_MAX_HOSTS + 1];
    char name[ADDRESS_MAX_NAME + 1];
    char text[sizeof "zk:///" + ADDRESS_MAX_HOSTS + ADDRESS_MAX_NAME]; /* Without a last slash. */
};

/* What a process needs to join a cluster. Where one is NULL, the environment variable is used. */
struct credentials {
    const char *cluster_key; /* A file: VARVE_CLUSTER_KEY. */
    const char *ceph_conf;   /* A file: CEPH_CONF, and else Ceph's usual places. */
    const char *ceph_id;     /* A cephx user: VARVE_CEPH_ID, and else admin. */
};

/* Fills in those variables. One that is empty or missing stays NULL. `given` may be NULL. */
struct credentials credentials_complete(const struct credentials *given);

/* Whether the text is meant as a cluster's address, and not as a path. It may still be
 * malformed. */
bool address_is_cluster(const char *text);

/* -EINVAL if a store's name is no cluster's address, and yet does not look local. As for scp, that
 * is one with a colon before its first slash: HOST:PATH, or a URL. */
int address_refuse_remote(const char *text, vv_error *err);

/* With `below`, a path may follow the name, and is given without its first slashes. */
int address_parse(const char *text, struct address *out, const char **below, vv_error *err);
