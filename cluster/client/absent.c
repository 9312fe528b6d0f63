/* In place of all that needs ZooKeeper's and Ceph's libraries, in a build without them. */
#include "cluster/client/cluster.h"

int cluster_open(const char *address, const struct varve_options *options, struct varve **out,
                 vv_error *err) {
    (void)address, (void)options, (void)out;
    return cluster_refuse(err);
}

int cluster_follow(const char *address, const struct varve_options *options, struct varve **out,
                   vv_error *err) {
    return cluster_open(address, options, out, err);
}
