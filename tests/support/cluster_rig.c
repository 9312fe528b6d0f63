#include "tests/support/cluster_rig.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/support/command.h"
#include "tests/support/test.h"

#define PATIENCE_NS VV_NS_PER_MINUTE

enum {
    POLL_MS = 50,
};

static const char *required(const char *variable) {
    const char *const value = getenv(variable);
    if (!value) test_fail("%s is not set; run this through tests/cluster/engines", variable);
    return value;
}

void cluster_rig_name(struct cluster_rig *rig, const char *folder) {
    static unsigned named;
    const char *const trial = required("STORE");
    rig->store = path_format("%s-%d-%u-%jd", trial, getpid(), named++, (intmax_t)time(NULL));
    assert_sys(setenv("VARVE_CLUSTER_KEY", path_join(folder, "cluster.key").text, true));
    assert_sys(setenv("VARVE_CACHE_DIR", folder, true));
}

void cluster_rig_init(const struct cluster_rig *rig) {
    assert_command_ok(ARGV(varve_command, "init", rig->store.text, "--pool", CLUSTER_POOL));
}

static pid_t start_daemon(const struct cluster_rig *rig, unsigned daemon) {
    enum {
        NSENTER_WORDS = 2
    };
    const bool is_far = rig->far_network && daemon == CLUSTER_SERVERS - 1;
    const struct path network = path_format("--net=/proc/%d/ns/net", rig->far_network);
    const char *const *const argv =
        ARGV("nsenter", network.text, varve_command,
             daemon < CLUSTER_SERVERS ? "regionserver" : "master", rig->store.text, "--region-size",
             rig->region_size ? rig->region_size : "1G", rig->far_network ? "--listen" : NULL,
             is_far ? rig->far_address : required("TRIAL_ADDRESS"));
    return command_start(is_far ? argv : argv + NSENTER_WORDS, STDOUT_FILENO, STDERR_FILENO);
}

static void count_line(const struct cluster_rig *rig, char *line, struct cluster_census *census) {
    enum {
        ROLE,
        ADDRESS,
        HOST,
        PID,
        STATE,
        REGIONS,
        FIELDS
    };
    const char *fields[FIELDS];
    char *rest = NULL;
    for (size_t i = 0; i < FIELDS; i++)
        if (!(fields[i] = strtok_r(i == 0 ? line : NULL, " ", &rest))) return;
    census->fenced += strcmp(fields[STATE], "fenced") == 0;
    for (int i = 0; i < CLUSTER_DAEMONS && strcmp(fields[STATE], "up") == 0; i++) {
        if (rig->daemons[i] != strtol(fields[PID], NULL, 10)) continue;
        if (i >= CLUSTER_FIRST_MASTER) {
            census->master = i;
        } else {
            census->servers++;
            census->regions[i] = (unsigned)strtoul(fields[REGIONS], NULL, 10);
        }
    }
}

struct cluster_census cluster_rig_census(const struct cluster_rig *rig) {
    struct command_result result = {0};
    if (RUN_VARVE(&result, "inspect", "servers", rig->store.text) != 0) test_fail("%s", result.err);
    struct cluster_census census = {.master = -1};
    for (char *rest = result.out; rest;) count_line(rig, strsep(&rest, "\n"), &census);
    command_result_free(&result);
    return census;
}

void cluster_rig_launch(struct cluster_rig *rig) {
    for (unsigned i = CLUSTER_DAEMONS; i-- > 0;)
        if (!rig->daemons[i]) rig->daemons[i] = start_daemon(rig, i);
}

void cluster_rig_start(struct cluster_rig *rig) {
    cluster_rig_launch(rig);
    for (const int64_t deadline_ns = thread_now_ns() + PATIENCE_NS;; thread_sleep_ms(POLL_MS)) {
        const struct cluster_census census = cluster_rig_census(rig);
        if (census.servers == CLUSTER_SERVERS && census.master >= 0 && census.fenced == 0) return;
        assert_true(thread_now_ns() < deadline_ns);
    }
}

int cluster_rig_end(struct cluster_rig *rig, unsigned daemon, int signal) {
    const pid_t pid = rig->daemons[daemon];
    assert_true(pid > 0);
    rig->daemons[daemon] = 0;
    /* It may be frozen. Sent afterwards, SIGCONT could cancel the SIGSTOP with which LeakSanitizer
     * stops a process at its exit, and the sanitizer would wait for good. */
    if (signal == SIGTERM) assert_sys(kill(pid, SIGCONT));
    assert_sys(kill(pid, signal));
    return command_wait(pid);
}

bool cluster_rig_stop(struct cluster_rig *rig) {
    bool is_well = true;
    for (unsigned i = 0; i < CLUSTER_DAEMONS; i++) {
        const int status = rig->daemons[i] ? cluster_rig_end(rig, i, SIGTERM) : 0;
        if (status != 0) print_error("daemon %u of the cluster ended with status %d\n", i, status);
        is_well &= status == 0;
    }
    return is_well;
}
