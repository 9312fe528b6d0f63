/* Runs a cluster's two daemons. Each joins, serves, and joins anew whenever it has lost its
 * lease or has made way for a command. They log what they do. */
#pragma once

#include "base/address.h"

struct run_options {
    const char *address;
    const struct credentials *credentials;
    const char *listen; /* HOST[:PORT] */
    struct varve_options store;
    int stop_fd; /* Readable when it is time to stop. */
};

/* Both return once they have stopped; or with a failure that keeps them from their first start, and
 * that waiting would not cure. */
int run_region_server(const struct run_options *options, vv_error *err);
int run_master(const struct run_options *options, vv_error *err);
