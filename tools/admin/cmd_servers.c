/* A cluster's two daemons. They stay in the foreground, as a service manager wants. */
#include <signal.h>

#include "base/size.h"
#include "cluster/master/daemons.h"
#include "fuse/daemon/daemonize.h"
#include "table/embedded.h"
#include "tools/common/command.h"
#include "tools/common/logging.h"
#include "tools/common/secret.h"

#define LOOPBACK "127.0.0.1"

static const struct flag listen_flag = {"listen", 0, "ADDR[:PORT]",
                                        "where the others reach it (" LOOPBACK ", any port)"};
static const struct flag cache_flag = {"cache", 0, "SIZE", "memory for cached data (128M)"};
static const struct flag region_size_flag = {"region-size", 0, "SIZE",
                                             "split at this size (grows with the table)"};

static int parse_size(const struct arguments *arguments, const struct flag *flag, uint64_t *out,
                      vv_error *err) {
    const char *const text = arguments_value(arguments, flag);
    return text && size_parse(text, out, err) < 0 ? vv_wrap(err, "--%s", flag->name) : 0;
}

static int run(const struct arguments *arguments,
               int (*live)(const struct run_options *, vv_error *), vv_error *err) {
    const char *const listen = arguments_value(arguments, &listen_flag);
    struct run_options options = {.address = arguments->operands[0],
                                  .listen = listen ? listen : LOOPBACK};
    struct varve_options store = {0};
    if (!address_is_cluster(options.address))
        return vv_fail(err, -EINVAL,
                       "%s is not zk://HOST:PORT/NAME; a local store needs no servers",
                       options.address);
    if (parse_size(arguments, &cache_flag, &store.cache_bytes, err) < 0 ||
        parse_size(arguments, &region_size_flag, &store.region_bytes, err) < 0 ||
        secret_for_store(options.address, &store.secret, err) < 0 ||
        embedded_complete_options(&store, &options.store, err) < 0 ||
        (options.stop_fd = daemon_watch_signals(err)) < 0)
        return vv_error_code(err);
    signal(SIGPIPE, SIG_IGN);
    logging_to_stderr(LOGGING_WITH_TIMES);
    return live(&options, err) < 0 ? vv_wrap(err, "%s", options.address) : 0;
}

static int run_as_master(const struct arguments *arguments, vv_error *err) {
    return run(arguments, run_master, err);
}

static int run_as_region_server(const struct arguments *arguments, vv_error *err) {
    return run(arguments, run_region_server, err);
}

const struct command master_command = {
    .name = "master",
    .operands = {"STORE"},
    .flags = {&listen_flag, &region_size_flag},
    .summary = "run a cluster's master, or a standby",
    .details =
        "Gives out, balances and merges regions, recovers dead servers, and runs changes of\n"
        "schema and collection, until SIGTERM. While another is active, it stands by.\n"
        "Give it the --region-size that the servers have.",
    .example = "varve master zk://zk1:2181,zk2:2181,zk3:2181/work --listen 10.0.0.1:7100",
    .run = run_as_master,
};

const struct command regionserver_command = {
    .name = "regionserver",
    .operands = {"STORE"},
    .flags = {&listen_flag, &cache_flag, &region_size_flag},
    .summary = "run one of a cluster's region servers",
    .details =
        "Serves the regions that the master gives it. On SIGTERM it hands them over and ends.\n"
        "It keeps nothing on this machine but a cache: VARVE_DISK_CACHE (1G) in\n"
        "VARVE_CACHE_DIR (/var/tmp).",
    .example = "varve regionserver zk://zk1:2181,zk2:2181,zk3:2181/work --listen 10.0.0.2:7101",
    .run = run_as_region_server,
};
