#include "tests/cluster/trial.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/thread.h"
#include "cluster/metastore/membership.h"
#include "cluster/metastore/owners.h"
#include "tests/support/test.h"

#define PATIENCE_NS (90 * VV_NS_PER_S)
#define HISTORY_VARIABLE "TRIAL_HISTORY" /* The number of a descriptor that clients inherit. */

#define AWAIT(condition)                                                                           \
    for (const int64_t deadline_ns = thread_now_ns() + PATIENCE_NS; !(condition);                  \
         thread_sleep_ms(POLL_MS))                                                                 \
        if (thread_now_ns() > deadline_ns) test_fail("waited in vain for %s", #condition)

enum {
    POLL_MS = 20,
    EXIT_MOUNT_LOST = 3,
};

static const enum client_job jobs[TRIAL_CLIENTS] = {
    CLIENT_TRANSFERS, CLIENT_TRANSFERS, CLIENT_COUNTS, CLIENT_COUNTS,
    CLIENT_COUNTS,    CLIENT_AUDITS,    CLIENT_STIRS};

/* ---- Clients ---- */

static struct history *map_history(void) {
    void *const history = mmap(NULL, sizeof(struct history), PROT_READ | PROT_WRITE, MAP_SHARED,
                               (int)test_setting(HISTORY_VARIABLE, 0), 0);
    VV_ASSERT(history != MAP_FAILED);
    return history;
}

/* Its arguments are "bank", the store, its job and a seed; or "files", the mount, its number and a
 * seed. */
void trial_be_client(int argc, char **argv) {
    if (argc != 5) return;
    const uint32_t number = (uint32_t)strtoul(argv[3], NULL, 10);
    const uint64_t seed = strtoull(argv[4], NULL, 10);
    const bool is_of_bank = strcmp(argv[1], "bank") == 0;
    vv_error err;
    /* From within the mount, so that it never writes to the directory that a dead one uncovers. */
    const int status = is_of_bank           ? bank_work(argv[2], map_history(), number, seed, &err)
                       : chdir(argv[2]) < 0 ? vv_fail_errno(&err, "enter the mount")
                                            : files_work(map_history(), number, seed, &err);
    if (status == 0) exit(EXIT_SUCCESS);
    if (!is_of_bank && (status == -EIO || status == -ENOTCONN || status == -ECONNABORTED))
        exit(EXIT_MOUNT_LOST);
    (void)fprintf(stderr, "client %s %u failed: %s (%d)\n", argv[1], number, err.msg, status);
    exit(EXIT_FAILURE);
}

static pid_t start_client(struct trial *t, const char *kind, const char *where, uint32_t number) {
    return command_start(ARGV("/proc/self/exe", kind, where, path_format("%u", number).text,
                              path_format("%" PRIu64, rng_next(&t->rng)).text),
                         STDOUT_FILENO, STDERR_FILENO);
}

static bool has_exited(pid_t child) {
    siginfo_t info = {0};
    assert_sys(waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT));
    return info.si_pid != 0;
}

static int reap(pid_t *child) {
    const pid_t pid = *child;
    *child = 0;
    return command_wait(pid);
}

static void assert_clients_work(const struct trial *t) {
    for (size_t i = 0; i < TRIAL_CLIENTS; i++)
        if (t->clients[i] && has_exited(t->clients[i])) test_fail("client %zu has met an error", i);
}

void trial_restart_client(struct trial *t, size_t client) {
    if (t->clients[client]) {
        assert_sys(kill(t->clients[client], SIGKILL));
        assert_int_equal(reap(&t->clients[client]), COMMAND_SIGNALLED + SIGKILL);
    }
    t->clients[client] = start_client(t, "bank", t->rig->store.text, jobs[client]);
}

/* ---- Watching ---- */

void trial_rest(struct trial *t, uint32_t most_ms) {
    thread_sleep_ms(rng_below(&t->rng, most_ms));
}

static bool is_served_since(const struct trial *t, int64_t start_ns) {
    assert_clients_work(t);
    for (uint32_t row = 0; row < BANK_ROWS; row++)
        if (t->history->served_ns[row] < start_ns) return false;
    return true;
}

int64_t trial_await_service(const struct trial *t) {
    const int64_t start_ns = thread_now_ns();
    AWAIT(is_served_since(t, start_ns));
    return thread_now_ns() - start_ns;
}

struct cluster_census trial_census(const struct trial *t) {
    node_list nodes = {0};
    ownership_list owners = {0};
    assert_ok(membership_list(t->handle->pool, &nodes, &test_error));
    assert_ok(owners_read(t->handle->pool, &owners, &test_error));
    struct cluster_census census = {.master = -1};
    for (const struct node_record *n = nodes.at; n && n < nodes.at + nodes.len; n++) {
        int daemon = CLUSTER_DAEMONS - 1;
        while (daemon >= 0 && t->rig->cluster.daemons[daemon] != (pid_t)n->pid) daemon--;
        census.fenced += n->is_fenced;
        if (n->is_fenced || daemon < 0) continue;
        if (daemon >= CLUSTER_FIRST_MASTER) {
            census.master = daemon;
            continue;
        }
        census.servers++;
        for (size_t i = 0; i < owners.len; i++)
            census.regions[daemon] += owners.at[i].node == n->id;
    }
    VEC_FREE(&nodes);
    VEC_FREE(&owners);
    return census;
}

unsigned trial_busy_server(struct trial *t) {
    const struct cluster_census census = trial_census(t);
    unsigned chosen = rng_below(&t->rng, CLUSTER_SERVERS);
    for (unsigned i = 1; i < CLUSTER_SERVERS && census.regions[chosen] == 0; i++)
        chosen = (chosen + 1) % CLUSTER_SERVERS;
    return chosen;
}

unsigned trial_active_master(const struct trial *t) {
    int master = -1;
    AWAIT((master = trial_census(t).master) >= 0);
    return (unsigned)master;
}

void trial_await_other_master(const struct trial *t, unsigned former) {
    AWAIT(trial_active_master(t) != former);
}

static bool have_all_joined(const struct trial *t) {
    for (unsigned i = 0; i < CLUSTER_DAEMONS; i++)
        if (has_exited(t->rig->cluster.daemons[i])) test_fail("daemon %u has ended by itself", i);
    const struct cluster_census census = trial_census(t);
    return census.servers == CLUSTER_SERVERS && census.master >= 0 && census.fenced == 0;
}

/* ---- The mount ---- */

/* Returns whether a file has been synced that was begun after that time; if not, the client has
 * ended. */
static bool await_files(struct trial *t, int64_t start_ns) {
    const struct mount_history *const h = &t->history->mounts[t->mounts_made % 2];
    AWAIT(has_exited(trial_mount(t)->client) || h->served_ns >= start_ns);
    return h->served_ns >= start_ns;
}

int64_t trial_take_over_mount(struct trial *t) {
    const int64_t start_ns = thread_now_ns();
    t->mounts_made++;
    struct trial_mount *const m = trial_mount(t);
    mount_rig_mount(&m->rig, NULL);
    m->client = start_client(t, "files", m->rig.mount.text, t->mounts_made);
    if (t->note_mount_client) t->note_mount_client(m->client);
    if (!await_files(t, thread_now_ns())) test_fail("the files of a new mount are wrong, or fail");
    return thread_now_ns() - start_ns;
}

void trial_end_former_mount(struct trial *t) {
    const uint32_t number = (t->mounts_made + 1) % 2;
    struct trial_mount *const former = &t->mounts[number];
    if (reap(&former->client) != EXIT_MOUNT_LOST)
        test_fail("a mount that had been replaced went on working");
    mount_rig_kill(&former->rig);
    for (uint32_t file = 0; file < MOUNT_FILES; file++)
        if (t->history->mounts[number].files[file].synced >
            t->history->mounts[!number].files[file].inherited)
            test_fail("a mount that had been replaced acknowledged a write to file %u", file);
}

void trial_await_calm(struct trial *t, bool may_be_lost) {
    cluster_rig_launch(&t->rig->cluster);
    const int64_t start_ns = thread_now_ns();
    AWAIT(have_all_joined(t));
    if (!await_files(t, start_ns)) {
        if (!may_be_lost) test_fail("the mount's client has met an error");
        assert_sys(kill(trial_mount(t)->rig.daemon, SIGKILL));
        (void)trial_take_over_mount(t);
        trial_end_former_mount(t);
    }
    AWAIT(is_served_since(t, start_ns));
}

/* ---- From start to end ---- */

void trial_start(struct trial *t) {
    require_fuse();
    mount_rig_use_cluster(t->rig);
    assert_ok(cluster_handle_open(t->rig->store.text, NULL, &t->handle, &test_error));
    assert_ok(bank_found(t->rig->store.text, &test_error));
    for (size_t i = 0; i < VV_COUNT(t->mounts); i++) {
        struct mount_rig *const rig = &t->mounts[i].rig;
        rig->store = t->rig->store;
        rig->mount = path_format("%s%zu", t->rig->mount.text, i);
        assert_sys(mkdir(rig->mount.text, 0755));
    }
    for (size_t i = 0; i < TRIAL_CLIENTS; i++) trial_restart_client(t, i);
    (void)trial_take_over_mount(t);
}

static void unmount(struct trial_mount *m) {
    assert_int_equal(reap(&m->client), 0);
    mount_rig_unmount(&m->rig);
}

void trial_finish(struct trial *t) {
    t->history->is_over = true;
    for (size_t i = 0; i < TRIAL_CLIENTS; i++) assert_int_equal(reap(&t->clients[i]), 0);
    unmount(trial_mount(t));
    (void)trial_take_over_mount(t);
    unmount(trial_mount(t));
    history_check(t->history, t->rig->store.text);
    assert_command_ok(ARGV(varve_command, "fsck", t->rig->store.text));
    (void)fprintf(stderr, "checked %u calls, and %u synced writes in %u mounts\n",
                  t->history->count, t->history->file_syncs, t->mounts_made);
}

int trial_setup(void **state) {
    struct trial *const t = *state = test_alloc(sizeof *t);
    void *rig = NULL;
    const int status = mount_rig_setup(&rig);
    t->rig = rig;
    t->rng = rng_for_test(1);
    const int fd = assert_sys(memfd_create("history", 0));
    assert_sys(ftruncate(fd, sizeof *t->history));
    assert_sys(setenv(HISTORY_VARIABLE, path_format("%d", fd).text, true));
    t->history = map_history();
    return status;
}

int trial_teardown(void **state) {
    struct trial *const t = *state;
    for (size_t i = 0; i < TRIAL_CLIENTS; i++)
        if (t->clients[i] && kill(t->clients[i], SIGKILL) == 0) (void)reap(&t->clients[i]);
    for (struct trial_mount *m = t->mounts; m < t->mounts + VV_COUNT(t->mounts); m++) {
        if (m->rig.daemon) mount_rig_kill(&m->rig);
        if (m->client && kill(m->client, SIGKILL) == 0) (void)reap(&m->client);
    }
    cluster_handle_close(t->handle);
    assert_sys(munmap(t->history, sizeof *t->history));
    assert_sys(close((int)test_setting(HISTORY_VARIABLE, 0)));
    void *rig = t->rig;
    free(t);
    return mount_rig_teardown(&rig);
}
