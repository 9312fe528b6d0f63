/* Faults under load, on the real engines. VARVE_FAULTS sets how many; each run of them has every
 * kind once, unless VARVE_FAULT names one. It prints each outage, which a busy host can stretch;
 * test_simulation.c holds them to their limit. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/thread.h"
#include "tests/cluster/trial.h"
#include "tests/support/test.h"

#define PATIENCE_NS (90 * VV_NS_PER_S)

enum {
    POLL_MS = 20,
    MOST_CALM_MS = 1000,
    MOST_STALL_MS = 5000, /* On either side of a lease. */
    FAR_SERVER = CLUSTER_SERVERS - 1,
};

static int64_t struck_ns;
static int64_t outage_ns; /* Of the fault at hand. */

/* While the fault lasts. */
static void await_recovery(const struct trial *t) {
    const int64_t waited_ns = trial_await_service(t);
    outage_ns = VV_MAX(outage_ns, waited_ns);
}

/* ---- The faults. Daemons that they end are started again afterwards. ---- */

static void kill_server(struct trial *t) {
    (void)cluster_rig_end(&t->rig->cluster, trial_busy_server(t), SIGKILL);
    await_recovery(t);
}

static void freeze_server(struct trial *t) {
    const pid_t server = t->rig->cluster.daemons[trial_busy_server(t)];
    assert_sys(kill(server, SIGSTOP));
    await_recovery(t);
    trial_rest(t, MOST_CALM_MS);
    assert_sys(kill(server, SIGCONT));
}

static void stall_server(struct trial *t) {
    const pid_t server = t->rig->cluster.daemons[trial_busy_server(t)];
    assert_sys(kill(server, SIGSTOP));
    trial_rest(t, MOST_STALL_MS);
    assert_sys(kill(server, SIGCONT));
    await_recovery(t);
}

static void retire_server(struct trial *t) {
    assert_int_equal(cluster_rig_end(&t->rig->cluster, trial_busy_server(t), SIGTERM), 0);
    await_recovery(t);
}

static void cut_off_server(struct trial *t) {
    assert_command_ok(ARGV("ip", "link", "set", "near", "nomaster"));
    await_recovery(t);
    trial_rest(t, MOST_CALM_MS);
    assert_command_ok(ARGV("ip", "link", "set", "near", "master", "switch"));
}

static void kill_master(struct trial *t) {
    const unsigned master = trial_active_master(t);
    (void)cluster_rig_end(&t->rig->cluster, master, SIGKILL);
    await_recovery(t);
    trial_await_other_master(t, master);
}

static void freeze_master(struct trial *t) {
    const unsigned master = trial_active_master(t);
    assert_sys(kill(t->rig->cluster.daemons[master], SIGSTOP));
    await_recovery(t);
    trial_await_other_master(t, master);
    assert_sys(kill(t->rig->cluster.daemons[master], SIGCONT));
}

static void kill_master_and_server(struct trial *t) {
    const unsigned server = trial_busy_server(t);
    (void)cluster_rig_end(&t->rig->cluster, trial_active_master(t), SIGKILL);
    (void)cluster_rig_end(&t->rig->cluster, server, SIGKILL);
    await_recovery(t);
}

/* Those that transfer, often enough that some die in the middle of a batch. */
static void kill_clients(struct trial *t) {
    for (size_t i = 0; i < 8; i++) {
        trial_restart_client(t, i % TRIAL_TRANSFERRING);
        trial_rest(t, MOST_CALM_MS / 2);
    }
    await_recovery(t);
}

static void replace_mount(struct trial *t, int signal) {
    const pid_t former = trial_mount(t)->rig.daemon;
    assert_sys(kill(former, signal));
    outage_ns = trial_take_over_mount(t);
    assert_sys(kill(former, SIGCONT));
    trial_end_former_mount(t);
}

static void kill_mount(struct trial *t) {
    replace_mount(t, SIGKILL);
}

static void freeze_mount(struct trial *t) {
    replace_mount(t, SIGSTOP);
}

static void harm_engine(struct trial *t, const char *name, int signal) {
    const char *const dir = getenv("TRIAL_DIR");
    struct buf text = file_read(path_format("%s/%s.pid", dir, name).text);
    const pid_t engine = (pid_t)strtol((const char *)text.ptr, NULL, 10);
    buf_free(&text);
    assert_true(engine > 1);
    assert_sys(kill(engine, signal));
    /* The harm may show only once leases or heartbeats have run out. */
    do {
        await_recovery(t);
    } while (thread_now_ns() - struck_ns < MOST_STALL_MS * VV_NS_PER_MS);
    if (signal == SIGSTOP)
        assert_sys(kill(engine, SIGCONT));
    else
        assert_command_ok(ARGV(getenv("TRIAL_COMMAND"), "revive", dir, name));
    assert_command_ok(ARGV(getenv("TRIAL_COMMAND"), "await", dir));
}

static void harm_zookeeper(struct trial *t, int signal) {
    harm_engine(t, path_format("zk%u", rng_between(&t->rng, 1, 3)).text, signal);
}

static void harm_osd(struct trial *t, int signal) {
    harm_engine(t, path_format("osd%u", rng_below(&t->rng, 3)).text, signal);
}

static void kill_zookeeper(struct trial *t) {
    harm_zookeeper(t, SIGKILL);
}

static void freeze_zookeeper(struct trial *t) {
    harm_zookeeper(t, SIGSTOP);
}

static void kill_osd(struct trial *t) {
    harm_osd(t, SIGKILL);
}

static void freeze_osd(struct trial *t) {
    harm_osd(t, SIGSTOP);
}

static struct fault {
    const char *name;
    void (*strike)(struct trial *t);
} faults[] = {
#define FAULT(strike)                                                                              \
    { #strike, strike }
    FAULT(kill_server),      FAULT(freeze_server),
    FAULT(stall_server),     FAULT(retire_server),
    FAULT(cut_off_server),   FAULT(kill_master),
    FAULT(freeze_master),    FAULT(kill_master_and_server),
    FAULT(kill_clients),     FAULT(kill_zookeeper),
    FAULT(freeze_zookeeper), FAULT(kill_osd),
    FAULT(freeze_osd),       FAULT(kill_mount),
    FAULT(freeze_mount),
};

static const struct fault *next_fault(struct trial *t, uint64_t number) {
    const char *const named = getenv("VARVE_FAULT");
    for (size_t i = 0; named && i < VV_COUNT(faults); i++)
        if (strcmp(faults[i].name, named) == 0) return &faults[i];
    if (named) test_fail("there is no fault '%s'", named);
    const size_t at = number % VV_COUNT(faults);
    const size_t other = at + rng_below(&t->rng, VV_COUNT(faults) - at);
    const struct fault chosen = faults[other];
    faults[other] = faults[at];
    faults[at] = chosen;
    return &faults[at];
}

/* Until the far server has regions too. A busy host can cost the mount its lease at any time. */
static void await_calm(struct trial *t) {
    trial_await_calm(t, true);
    for (const int64_t start_ns = thread_now_ns(); trial_census(t).regions[FAR_SERVER] == 0;
         thread_sleep_ms(POLL_MS))
        assert_true(thread_now_ns() - start_ns < PATIENCE_NS);
    trial_rest(t, MOST_CALM_MS);
}

static void test_faults_lose_nothing_and_regions_serve_again(void **state) {
    struct trial *const t = *state;
    t->rig->cluster.far_network = (pid_t)test_setting("FAR_NETWORK", 0);
    t->rig->cluster.far_address = getenv("FAR_ADDRESS");
    if (!t->rig->cluster.far_network)
        test_fail("run this through 'tests/cluster/engines BUILD apart'");
    trial_start(t);
    for (uint64_t i = 0; i < test_setting("VARVE_FAULTS", VV_COUNT(faults)); i++) {
        const struct fault *const fault = next_fault(t, i);
        await_calm(t);
        (void)fprintf(stderr, "%s\n", fault->name);
        struck_ns = thread_now_ns();
        outage_ns = 0;
        fault->strike(t);
        (void)fprintf(stderr, "after %s, served in %" PRId64 " ms\n", fault->name,
                      outage_ns / VV_NS_PER_MS);
    }
    await_calm(t);
    trial_finish(t);
}

int main(int argc, char **argv) {
    trial_be_client(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        test_faults_lose_nothing_and_regions_serve_again, trial_setup, trial_teardown)};
    return RUN_TESTS(tests);
}
