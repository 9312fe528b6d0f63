/* A cluster under load, for the tests that inflict faults on it: clients that work on the bank's
 * table, and one that works in a mount. Each client is the test's own program, started again. */
#pragma once

#include "cluster/metastore/cluster_handle.h"
#include "tests/cluster/history.h"
#include "tests/support/mount_rig.h"
#include "tests/support/rng.h"

enum {
    TRIAL_CLIENTS = 7,
    TRIAL_TRANSFERRING = 2, /* The first clients. */
};

struct trial_mount {
    struct mount_rig rig; /* Only for its mount. */
    pid_t client;
};

struct trial {
    struct mount_rig *rig; /* Has the cluster. */
    struct cluster_handle *handle;
    struct history *history;
    struct rng rng;
    pid_t clients[TRIAL_CLIENTS];
    /* The current one, by `mounts_made`, and the one that it may be replacing. */
    struct trial_mount mounts[2];
    uint32_t mounts_made;
    void (*note_mount_client)(pid_t client); /* May be NULL. */
};

/* Call it first in main. If this process is a client, it does that work and exits. */
void trial_be_client(int argc, char **argv);

/* cmocka fixtures whose state is a struct trial. */
int trial_setup(void **state);
int trial_teardown(void **state);

void trial_start(struct trial *t);

/* Ends the load, and checks the history, the files as a new mount shows them, and the store. */
void trial_finish(struct trial *t);

/* Sleeps for a random time below that. */
void trial_rest(struct trial *t, uint32_t most_ms);

/* Returns how long it took until every row had taken a write that began after the call. */
int64_t trial_await_service(const struct trial *t);

/* Starts the daemons that have been ended, and returns once all have joined and the load is served.
 * Fails the test if a client has met an error. If the mount `may_be_lost` and is, replaces it. */
void trial_await_calm(struct trial *t, bool may_be_lost);

/* As cluster_rig_census, but without starting a command. */
struct cluster_census trial_census(const struct trial *t);

/* These give a daemon's place in the rig. The server has regions, so that a fault matters. */
unsigned trial_busy_server(struct trial *t);
unsigned trial_active_master(const struct trial *t);

void trial_await_other_master(const struct trial *t, unsigned former);

void trial_restart_client(struct trial *t, size_t client);

static inline struct trial_mount *trial_mount(struct trial *t) {
    return &t->mounts[t->mounts_made % 2];
}

/* Mounts the store anew, which waits until the current mount's lease has ended, and checks the
 * files there. Returns how long it took until one was written. */
int64_t trial_take_over_mount(struct trial *t);

/* Ends the mount that was taken over from, which must be able to run or be dead. Checks that it had
 * acknowledged nothing that its successor lacked. */
void trial_end_former_mount(struct trial *t);
