/* The table of actors, runs, and the index of what each run has touched. It keeps no history, and a
 * store has none until its first change by a known actor. Reads return 1, or 0 for something that
 * is not there. docs/format.md has the layouts. */
#pragma once

#include "fs/core/actor.h"
#include "fs/core/branch_rows.h"

enum {
    RUN_MAX_NAME = 255,
    RUN_INDEX_GROUP = 16, /* One cell of the index stands for this many inode ids. */
};

/* The processes of `varve run`, as the daemon's /proc shows them. See processes.h for the tag. */
struct run_supervisor {
    uint64_t tag; /* 0 for a run that is the daemon's own work. */
    pid_t pid;
    pid_t parent_pid;
};

struct run {
    uint32_t number; /* From 1, in order of starting. */
    uint32_t parent; /* The run that it was started in, which has a lower number; or 0. */
    uint32_t uid;
    bool is_undo;
    /* These two are on the store's clock. No change of the run is committed before its start. */
    int64_t start;
    int64_t end; /* When its command exited, or 0. */
    int status;  /* If it has an end: the exit status, or minus the signal that killed it. */
    struct run_supervisor supervisor;
    char name[RUN_MAX_NAME + 1];         /* Either may be empty. */
    char program[RUN_MAX_NAME + 1];      /* Its command, without directory or arguments. */
    char branch[FS_MAX_BRANCH_NAME + 1]; /* Where it was started. Empty for the main tree. */
};

#define RUN_MERGE_PROGRAM "merge" /* Of the run that merges a branch. It has no supervisor. */

/* Such a run is the daemon's own work, and has a snapshot at either end. */
static inline bool run_is_undo_or_merge(const struct run *run) {
    return run->is_undo || (!run->supervisor.tag && strcmp(run->program, RUN_MERGE_PROGRAM) == 0);
}

struct actor_rows {
    struct varve *db;
    struct varve_table *table; /* NULL if the store has none, which reads as an empty one. */
};

int actor_rows_find(struct varve *db, struct actor_rows *out, vv_error *err);

/* Gives the store the feature flag and the table, unless it has them. */
int actor_rows_make(struct varve *db, struct actor_rows *out, vv_error *err);

/* ---- Reading ---- */

int actor_rows_get_actor(const struct actor_rows *rows, uint32_t number, struct actor *out,
                         vv_error *err);
int actor_rows_get_run(const struct actor_rows *rows, uint32_t number, struct run *out,
                       vv_error *err);
int actor_rows_get_tagged_run(const struct actor_rows *rows, uint64_t tag, struct run *out,
                              vv_error *err);

int actor_rows_get_index(const struct actor_rows *rows, uint32_t run, uint64_t id, vv_error *err);

/* Returns how many runs deep `inner` lies in `outer`, plus 1; or 0 if it is not in it. */
int actor_rows_depth_in(const struct actor_rows *rows, uint32_t inner, uint32_t outer,
                        vv_error *err);

/* The highest numbers that have been handed out. */
struct actor_counters {
    uint32_t actors;
    uint32_t runs;
};

int actor_rows_get_counters(const struct actor_rows *rows, struct actor_counters *out,
                            vv_error *err);

/* These visit in order of number. A non-zero result ends the listing and is returned. */
typedef int actor_visitor(void *context, uint32_t number, const struct actor *actor,
                          int64_t committed, vv_error *err);
int actor_rows_list_actors(const struct actor_rows *rows, actor_visitor *visit, void *context,
                           vv_error *err);
typedef int run_visitor(void *context, const struct run *run, vv_error *err);
int actor_rows_list_runs(const struct actor_rows *rows, run_visitor *visit, void *context,
                         vv_error *err);

/* Visits the first id of each group in which the run, or a run within it, has changed an inode. */
typedef int run_index_visitor(void *context, uint64_t first_id, vv_error *err);
int actor_rows_list_index(const struct actor_rows *rows, uint32_t run, run_index_visitor *visit,
                          void *context, vv_error *err);

/* ---- Writing, once the table exists ---- */

void actor_rows_put_counters(const struct actor_rows *rows, struct varve_batch *batch,
                             struct actor_counters counters);
void actor_rows_put_actor(const struct actor_rows *rows, struct varve_batch *batch, uint32_t number,
                          const struct actor *actor);

/* The commit fails with -ECANCELED if the actor has been stored again since that time. */
void actor_rows_delete_actor(const struct actor_rows *rows, struct varve_batch *batch,
                             uint32_t number, int64_t committed);

void actor_rows_put_index(const struct actor_rows *rows, struct varve_batch *batch, uint32_t run,
                          uint64_t id);

/* A run's start and end are the commit times of these two, so that a rewind of the clock moves them
 * with the changes. */
void actor_rows_put_start(const struct actor_rows *rows, struct varve_batch *batch,
                          const struct run *run);
void actor_rows_put_end(const struct actor_rows *rows, struct varve_batch *batch, uint32_t run,
                        int status);

void actor_rows_put_names(const struct actor_rows *rows, struct varve_batch *batch,
                          const struct run *run);

/* With its index. */
void actor_rows_delete_run(const struct actor_rows *rows, struct varve_batch *batch,
                           const struct run *run);

/* ---- For fsck ---- */

/* Fails with -EBADMSG if the cell is malformed. Else raises *seen to the numbers that it has. */
int actor_rows_check_cell(const struct varve_cell *cell, struct actor_counters *seen,
                          vv_error *err);
