/* Stands in for the cluster's client in a build without the headers of ZooKeeper and Ceph. */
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
