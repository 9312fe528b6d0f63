/* The master: recovers dead nodes, assigns, balances and merges regions, and runs changes of
 * schema and collection. No read or write passes through it, and it keeps nothing that the next one
 * needs. */
#pragma once

#include "cluster/client/cluster_view.h"
#include "cluster/client/node_calls.h"
#include "cluster/regionserver/listener.h"
#include "table/gc.h"

/* Each has a thread. The first calls no node, so that a frozen one cannot keep it from fencing. */
enum duty {
    DUTY_FAILOVER,
    DUTY_BALANCE,
    DUTY_CLEAN_UP,
    DUTY_COLLECT,
    DUTY_COUNT,
};

struct duty_thread {
    struct master *master;
    pthread_t thread;
    bool is_running;
    bool is_woken; /* Under master.mu. */
};

struct master {
    struct client *client; /* Its writer is the master's. */
    struct lease *lease;
    struct listener *listener;
    struct endpoint endpoint;
    uint64_t region_bytes;
    _Atomic uint64_t moves;     /* Rises whenever the master gives a region to another node. */
    _Atomic bool is_collecting; /* Small regions are then not merged. */
    _Atomic bool is_rewriting;  /* Balancing waits, or a rewrite could miss a region that moves. */

    pthread_mutex_t files_mu; /* Held with LOCK_FILES. Guards the next two. */
    object_ids unlisted;      /* Files in the trash that no manifest listed at the last look. */
    struct gc gc;

    pthread_mutex_t moving_mu; /* Keeps the balancer from parting regions that are to merge. */

    /* Only the failover thread uses these two. */
    uint64_t seen_membership; /* Its version. */
    int64_t assigned_ns;

    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_closing;
    struct duty_thread duties[DUTY_COUNT];
};

/* For the holder of LOCK_MASTER. Borrows the cluster handle and the lease, which must not be used
 * for another term as master. `listen` is as for tcp_listen. -EBUSY while a command has exclusive
 * access. */
int master_open(struct cluster_handle *cluster, struct lease *lease, const char *listen,
                const struct varve_options *options, struct master **out, vv_error *err);

/* Fails, and says why, once its term is over. */
int master_check(struct master *m, vv_error *err);

void master_close(struct master *m); /* Gives up what it is doing. */

/* ---- For the files of this folder ---- */

void master_wake(struct master *m, enum duty duty);

/* One round of each. */
int master_fail_over(struct master *m, vv_error *err);
int master_balance(struct master *m, vv_error *err);
int master_clean_up(struct master *m, vv_error *err);
int master_collect_if_due(struct master *m, vv_error *err);

/* Assigns the regions that have no owner. Returns how many are left without. */
int master_assign(struct master *m, vv_error *err);

/* As varve_merge. */
int master_merge(struct master *m, struct varve_table *mirrored, vv_slice row, vv_error *err);

/* Moves small neighbouring regions to one server, and has that merge them. */
int master_merge_small(struct master *m, const struct cluster_view *view, vv_error *err);

/* Their context is the master, and an erasure's targets are in the mirror's tables. */
extern const struct gc_ops master_gc_steps;

int master_list_trash(struct master *m, object_ids *out, vv_error *err);

/* A call_handler, whose context is the master. */
int master_handle(void *master, struct channel *channel, const Wire__Call *call, vv_error *err);

/* Takes files_mu and LOCK_FILES. Without `waits`, -EBUSY if another has either. */
int master_lock_files(struct master *m, bool waits, vv_error *err);
void master_unlock_files(struct master *m);

/* The rest need that lock. */

int master_open_view(struct master *m, enum view_depth depth, struct cluster_view *out,
                     vv_error *err);

/* The view must have been opened after the trash was listed. */
int master_empty_trash(struct master *m, const object_ids *trashed, const struct cluster_view *view,
                       vv_error *err);

/* Removes every sorted file that nothing lists or reads. Returns 0, or 1 if dropped files were
 * still being read after `patience_ns`, and then has removed none. */
int master_remove_unused_files(struct master *m, int64_t patience_ns, vv_error *err);

bool master_is_interrupted(void *master);

/* The `sweep` of master_gc_steps. */
int master_sweep(void *master, enum sweep_effort effort, vv_error *err);
