/* A thousand faults under load, on the in-memory engines and their simulated clock. VARVE_FAULTS
 * sets how many, VARVE_FAULT names one kind to repeat, and VARVE_TRACE=1 prints each. The seed
 * decides the faults and the clients' choices; the kernel still decides how threads interleave. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/cluster/memory/world.h"
#include "tests/cluster/trial.h"
#include "tests/support/test.h"

#define PROMISED_NS (10 * VV_NS_PER_S)
#define AMBUSH_NS VV_NS_PER_S            /* For a trap to spring, before the fault comes anyway. */
#define LONG_AMBUSH_NS (8 * VV_NS_PER_S) /* Beyond a lease. */

enum {
    POLL_MS = 50,
    MOST_CALM_MS = 500,
    MOST_STALL_MS = 5000, /* On either side of a server's lease. */
    MOST_GLITCH_MS = 2000,
    MOST_COUNTDOWN = 12,
    MOST_LONG_COUNTDOWN = 60, /* To reach any step of a recovery or a hand-over. */
};

static struct trial *trial;
static int64_t outage_ns; /* Of the fault at hand. */
static unsigned sprung_traps;

static uint32_t random_below(uint32_t bound) {
    return rng_below(&trial->rng, bound);
}

static struct process *process_of(pid_t pid) {
    struct process *const p = world_find(world, pid);
    assert_non_null(p);
    return p;
}

static pid_t daemon_at(unsigned place) {
    return trial->rig->cluster.daemons[place];
}

static pid_t any_server(void) {
    return daemon_at(trial_busy_server(trial));
}

static pid_t mount_daemon(void) {
    return trial_mount(trial)->rig.daemon;
}

static pid_t any_client(void) {
    return trial->clients[random_below(TRIAL_CLIENTS)];
}

static void note_outage(int64_t ns) {
    outage_ns = VV_MAX(outage_ns, ns);
}

static void await_recovery(void) {
    note_outage(trial_await_service(trial));
}

/* ---- Striking in the middle of a process's work ---- */

static void set_trap(pid_t pid, struct trap trap, uint32_t most_countdown) {
    struct process *const p = process_of(pid);
    p->trap = trap;
    p->trap_countdown = 1 + (int)random_below(most_countdown);
}

/* Returns whether it has sprung. If not, it has been taken away. */
static bool await_trap(pid_t pid, int64_t patience_ns) {
    struct process *const p = process_of(pid);
    for (const int64_t start_ns = thread_now_ns();
         p->trap_countdown > 0 && thread_now_ns() - start_ns < patience_ns;)
        thread_sleep_ms(POLL_MS);
    const bool has_sprung = atomic_exchange(&p->trap_countdown, 0) == 0;
    sprung_traps += has_sprung;
    return has_sprung;
}

static void strike_by(pid_t pid, struct trap trap, int64_t patience_ns) {
    if (await_trap(pid, patience_ns)) return;
    if (trap.effect == TRAP_CUT)
        process_of(pid)->cut = trap.cuts;
    else
        assert_sys(kill(pid, trap.effect == TRAP_KILL ? SIGKILL : SIGSTOP));
}

static void strike(pid_t pid, enum trap_effect effect, unsigned cuts) {
    const struct trap trap = {effect, TO_CEPH | TO_PEERS, cuts};
    set_trap(pid, trap, MOST_COUNTDOWN);
    strike_by(pid, trap, AMBUSH_NS);
}

static void heal(pid_t pid) {
    process_of(pid)->cut = 0;
    assert_sys(kill(pid, SIGCONT));
}

static void reap_daemon(unsigned place) {
    assert_int_equal(cluster_rig_end(&trial->rig->cluster, place, SIGKILL),
                     COMMAND_SIGNALLED + SIGKILL);
}

/* The cluster must recover while the fault lasts. */
static void outlast(pid_t pid, enum trap_effect effect, unsigned cuts) {
    strike(pid, effect, cuts);
    await_recovery();
    trial_rest(trial, MOST_CALM_MS);
    heal(pid);
}

/* It may or may not last until the process is taken for dead. */
static void stall(pid_t pid, enum trap_effect effect, unsigned cuts) {
    strike(pid, effect, cuts);
    trial_rest(trial, MOST_STALL_MS);
    heal(pid);
    await_recovery();
}

/* ---- Kills ---- */

static void kill_server(void) {
    const unsigned server = trial_busy_server(trial);
    strike(daemon_at(server), TRAP_KILL, 0);
    reap_daemon(server);
    await_recovery();
}

static void retire_server(void) {
    assert_int_equal(cluster_rig_end(&trial->rig->cluster, trial_busy_server(trial), SIGTERM), 0);
    await_recovery();
}

/* Asks a server to leave, and strikes as it flushes and hands its regions over. */
static unsigned ambush_retirement(enum trap_effect effect) {
    const unsigned server = trial_busy_server(trial);
    const pid_t pid = daemon_at(server);
    set_trap(pid, (struct trap){effect, TO_CEPH, 0}, MOST_LONG_COUNTDOWN);
    assert_sys(kill(pid, SIGTERM));
    (void)await_trap(pid, AMBUSH_NS);
    await_recovery();
    return server;
}

static void kill_retiring_server(void) {
    (void)cluster_rig_end(&trial->rig->cluster, ambush_retirement(TRAP_KILL), SIGKILL);
}

static void kill_master(void) {
    const unsigned master = trial_active_master(trial);
    strike(daemon_at(master), TRAP_KILL, 0);
    reap_daemon(master);
    await_recovery();
    trial_await_other_master(trial, master);
}

static void kill_master_and_server(void) {
    const unsigned server = trial_busy_server(trial);
    reap_daemon(trial_active_master(trial));
    reap_daemon(server);
    await_recovery();
}

/* Kills a server, and strikes the master as that recovers it. */
static unsigned ambush_recovery(enum trap_effect effect) {
    const unsigned master = trial_active_master(trial);
    const struct trap trap = {effect, TO_CEPH, 0};
    reap_daemon(trial_busy_server(trial));
    thread_sleep_ms(3000); /* Most of the lease, in which the master has only its usual work. */
    set_trap(daemon_at(master), trap, MOST_LONG_COUNTDOWN);
    strike_by(daemon_at(master), trap, 2 * AMBUSH_NS);
    await_recovery();
    return master;
}

static void kill_master_in_recovery(void) {
    reap_daemon(ambush_recovery(TRAP_KILL));
}

static void kill_client(void) {
    const size_t client = random_below(TRIAL_TRANSFERRING);
    strike(trial->clients[client], TRAP_KILL, 0);
    trial_restart_client(trial, client);
    await_recovery();
}

static void replace_mount(enum trap_effect effect, unsigned cuts) {
    const pid_t former = mount_daemon();
    strike(former, effect, cuts);
    note_outage(trial_take_over_mount(trial));
    heal(former);
    trial_end_former_mount(trial);
}

static void kill_mount(void) {
    replace_mount(TRAP_KILL, 0);
}

/* ---- Freezes ---- */

static void freeze_server(void) {
    outlast(any_server(), TRAP_FREEZE, 0);
}

/* It wakes with manifests that are out of date, and its successors have flushed since. */
static void freeze_retiring_server(void) {
    const unsigned server = ambush_retirement(TRAP_FREEZE);
    assert_command_ok(ARGV(varve_command, "table", "compact", trial->rig->store.text, BANK_TABLE));
    assert_in_range(cluster_rig_end(&trial->rig->cluster, server, SIGCONT), 0, 1);
}

static void stall_server(void) {
    stall(any_server(), TRAP_FREEZE, 0);
}

static void freeze_master(void) {
    const unsigned master = trial_active_master(trial);
    strike(daemon_at(master), TRAP_FREEZE, 0);
    await_recovery();
    trial_await_other_master(trial, master);
    heal(daemon_at(master));
}

static void freeze_master_in_recovery(void) {
    heal(daemon_at(ambush_recovery(TRAP_FREEZE)));
}

static void stall_client(void) {
    stall(any_client(), TRAP_FREEZE, 0);
}

static void freeze_mount(void) {
    replace_mount(TRAP_FREEZE, 0);
}

/* ---- Partitions ---- */

static void cut_off_server(void) {
    outlast(any_server(), TRAP_CUT, TO_ALL);
}

/* It is taken for dead, but its clients and Ceph still hear from it. */
static void cut_server_from_zookeeper(void) {
    const pid_t server = any_server();
    strike(server, TRAP_CUT, TO_ZOOKEEPER);
    thread_sleep_ms(MOST_STALL_MS);
    const int64_t later_ns = trial_await_service(trial);
    note_outage(MOST_STALL_MS * VV_NS_PER_MS + later_ns);
    heal(server);
}

static void cut_master_from_zookeeper(void) {
    const unsigned master = trial_active_master(trial);
    strike(daemon_at(master), TRAP_CUT, TO_ZOOKEEPER);
    trial_await_other_master(trial, master);
    await_recovery();
    heal(daemon_at(master));
}

static void cut_mount_from_zookeeper(void) {
    replace_mount(TRAP_CUT, TO_ZOOKEEPER);
}

/* ---- Late and lost messages ---- */

static void delay(pid_t pid, enum network network) {
    const struct trap trap = {TRAP_CUT, network, network};
    set_trap(pid, trap, MOST_COUNTDOWN);
    strike_by(pid, trap, AMBUSH_NS);
    trial_rest(trial, MOST_STALL_MS);
    heal(pid);
    await_recovery();
}

static void late_reply_from_server(void) {
    delay(any_server(), TO_PEERS);
}

static void late_reply_from_ceph(void) {
    delay(rng_one_in(&trial->rng, 4) ? mount_daemon() : any_server(), TO_CEPH);
}

static void late_reply_from_zookeeper(void) {
    delay(any_server(), TO_ZOOKEEPER);
}

/* The engines deliver it after the server has been recovered. */
static void late_write_of_dead_server(void) {
    const unsigned server = trial_busy_server(trial);
    strike(daemon_at(server), TRAP_CUT, TO_CEPH);
    thread_sleep_ms(2 * POLL_MS);
    reap_daemon(server);
    await_recovery();
}

/* Only the process itself can lose a reply, so this tries until one has had a reply to lose. */
static void lose_reply(pid_t (*choose)(void), enum network network) {
    for (pid_t pid = 0; pid == 0 || !await_trap(pid, LONG_AMBUSH_NS);)
        set_trap(pid = choose(), (struct trap){TRAP_LOSE_REPLY, network, 0}, 4);
    await_recovery();
}

static void lost_reply_from_server(void) {
    lose_reply(any_server, TO_PEERS);
}

static void lost_reply_from_ceph(void) {
    lose_reply(any_server, TO_CEPH);
}

static void lost_reply_to_mount(void) {
    lose_reply(mount_daemon, TO_CEPH);
}

static pid_t active_master(void) {
    return daemon_at(trial_active_master(trial));
}

static void lost_reply_to_master(void) {
    lose_reply(active_master, TO_CEPH);
}

static void lost_reply_from_zookeeper(void) {
    lose_reply(rng_one_in(&trial->rng, 2) ? active_master : any_server, TO_ZOOKEEPER);
}

/* ---- Clock glitches ---- */

static void glitch(_Atomic int64_t *offset_ns) {
    static const int64_t sizes_s[] = {1, 4, 6, 60, 3600, INT64_C(365) * 24 * 3600};
    *offset_ns = RNG_PICK(&trial->rng, sizes_s) * (random_below(2) ? VV_NS_PER_S : -VV_NS_PER_S);
    trial_rest(trial, MOST_GLITCH_MS);
    await_recovery();
    *offset_ns = 0;
}

static void clock_of_server(void) {
    glitch(&process_of(any_server())->wall_offset_ns);
}

static void clock_of_other_process(void) {
    static pid_t (*const choices[])(void) = {active_master, mount_daemon, any_client};
    glitch(&process_of(RNG_PICK(&trial->rng, choices)())->wall_offset_ns);
}

/* It goes on trusting a lease that has ended, so that nothing but fencing stops its writes. */
static void clock_of_cut_off_mount_stops(void) {
    process_of(mount_daemon())->stopped_at_ns = thread_now_ns();
    replace_mount(TRAP_CUT, TO_ZOOKEEPER);
}

static void clock_of_zookeeper(void) {
    glitch(&world->zookeeper_offset_ns);
}

/* ---- The run ---- */

static struct fault {
    const char *name;
    void (*inflict)(void);
    uint32_t weight; /* Those that take little time come more often. */
    unsigned count;
    int64_t longest_outage_ns;
} faults[] = {
#define FAULT(inflict, weight)                                                                     \
    { #inflict, inflict, weight, 0, 0 }
    FAULT(kill_server, 3),
    FAULT(retire_server, 3),
    FAULT(kill_retiring_server, 1),
    FAULT(kill_master, 1),
    FAULT(kill_master_and_server, 1),
    FAULT(kill_master_in_recovery, 1),
    FAULT(kill_client, 4),
    FAULT(kill_mount, 1),
    FAULT(freeze_server, 3),
    FAULT(freeze_retiring_server, 2),
    FAULT(stall_server, 2),
    FAULT(freeze_master, 1),
    FAULT(freeze_master_in_recovery, 1),
    FAULT(stall_client, 1),
    FAULT(freeze_mount, 1),
    FAULT(cut_off_server, 2),
    FAULT(cut_server_from_zookeeper, 1),
    FAULT(cut_master_from_zookeeper, 1),
    FAULT(cut_mount_from_zookeeper, 1),
    FAULT(late_reply_from_server, 2),
    FAULT(late_reply_from_ceph, 2),
    FAULT(late_reply_from_zookeeper, 1),
    FAULT(late_write_of_dead_server, 1),
    FAULT(lost_reply_from_server, 12),
    FAULT(lost_reply_from_ceph, 4),
    FAULT(lost_reply_to_mount, 1),
    FAULT(lost_reply_to_master, 1),
    FAULT(lost_reply_from_zookeeper, 1),
    FAULT(clock_of_server, 3),
    FAULT(clock_of_other_process, 2),
    FAULT(clock_of_cut_off_mount_stops, 1),
    FAULT(clock_of_zookeeper, 1),
};

/* Every kind comes once, and then they are drawn by weight. */
static struct fault *next_fault(uint64_t number) {
    const char *const named = getenv("VARVE_FAULT");
    uint32_t total = 0;
    for (struct fault *f = faults; f < faults + VV_COUNT(faults); f++) {
        if (named && strcmp(f->name, named) == 0) return f;
        total += f->weight;
    }
    if (named) test_fail("there is no fault '%s'", named);
    if (number < VV_COUNT(faults)) return &faults[number];
    struct fault *f = faults;
    for (uint32_t drawn = random_below(total); drawn >= f->weight; f++) drawn -= f->weight;
    return f;
}

static void report(uint64_t count, int64_t elapsed_ns) {
    for (const struct fault *f = faults; f < faults + VV_COUNT(faults); f++)
        (void)fprintf(stderr, "%4u %-26s served again within %5" PRId64 " ms\n", f->count, f->name,
                      f->longest_outage_ns / VV_NS_PER_MS);
    (void)fprintf(stderr,
                  "%" PRIu64 " faults, %u of them at a message, in %" PRId64 " simulated seconds\n",
                  count, sprung_traps, elapsed_ns / VV_NS_PER_S);
}

static void note_mount_client(pid_t client) {
    process_of(client)->uses_mount = true;
}

static void test_faults_lose_nothing_and_service_returns_within_ten_seconds(void **state) {
    if (!world->is_simulated) test_fail("run this through 'memory_engines --simulate'");
    trial = *state;
    trial->note_mount_client = note_mount_client;
    note_mount_client(getpid());
    trial_start(trial);
    trial_await_calm(trial, false);
    const int64_t start_ns = thread_now_ns();
    const uint64_t count = test_setting("VARVE_FAULTS", 1000);
    for (uint64_t i = 0; i < count; i++) {
        struct fault *const fault = next_fault(i);
        if (test_setting("VARVE_TRACE", 0))
            (void)fprintf(stderr, "fault %" PRIu64 ": %s\n", i, fault->name);
        outage_ns = 0;
        fault->inflict();
        fault->count++;
        fault->longest_outage_ns = VV_MAX(fault->longest_outage_ns, outage_ns);
        if (outage_ns > PROMISED_NS)
            test_fail("service was out for %" PRId64 " ms after %s", outage_ns / VV_NS_PER_MS,
                      fault->name);
        trial_await_calm(trial, fault->inflict == lost_reply_to_mount);
    }
    report(count, thread_now_ns() - start_ns);
    trial_finish(trial);
}

/* After a failure, so that the daemons can stop. */
static int teardown(void **state) {
    for (struct process *p = world->processes; p < world->processes + WORLD_MAX_PROCESSES; p++) {
        p->cut = 0;
        p->trap_countdown = 0;
    }
    return trial_teardown(state);
}

int main(int argc, char **argv) {
    trial_be_client(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        test_faults_lose_nothing_and_service_returns_within_ten_seconds, trial_setup, teardown)};
    return RUN_TESTS(tests);
}
