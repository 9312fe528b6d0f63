/* In place of this folder, in a build without ZooKeeper's and Ceph's libraries. */
#include "cluster/client/cluster.h"
#include "cluster/master/daemons.h"
#include "cluster/master/exclusive.h"

int run_region_server(const struct run_options *options, vv_error *err) {
    (void)options;
    return cluster_refuse(err);
}

int run_master(const struct run_options *options, vv_error *err) {
    (void)options;
    return cluster_refuse(err);
}

int exclusive_register(const char *address, const struct credentials *credentials, const char *pool,
                       bool reattaches, vv_error *err) {
    (void)address, (void)credentials, (void)pool, (void)reattaches;
    return cluster_refuse(err);
}

int exclusive_open(const char *address, const struct exclusive_options *options,
                   struct exclusive **out, vv_error *err) {
    (void)address, (void)options, (void)out;
    return cluster_refuse(err);
}

/* There is never one to call these with. */

struct env *exclusive_env(const struct exclusive *x) {
    (void)x;
    return NULL;
}

bool exclusive_is_unrecovered(const struct exclusive *x) {
    (void)x;
    return false;
}

int exclusive_note_rewind(struct exclusive *x, vv_error *err) {
    (void)x;
    return cluster_refuse(err);
}

void exclusive_close(struct exclusive *x) {
    (void)x;
}
