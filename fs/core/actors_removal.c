#include "fs/core/actors_removal.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "fs/core/actors_state.h"
#include "fs/core/branch_actors.h"
#include "fs/core/fs_state.h"
#include "fs/core/program_name.h"
#include "table/snapshots.h"

#define PURGED_NAME "(purged)"

/* ---- Retention ---- */

struct pruning {
    struct fs *fs;
    struct actor_rows rows;
    int64_t oldest_by_policy;
    struct branch_actors in_branches;
    VEC(struct run_use {
        uint32_t number;
        uint32_t parent;
        bool is_kept;
    })
    runs; /* In order of number. */
};

/* A snapshot keeps one old time, but not who did what since. */
static bool has_expired(const struct pruning *p, int64_t time) {
    const struct rows *const rows = &p->fs->rows;
    const int64_t readable = varve_readable_before(rows->db, rows->table, time);
    return readable < time && (readable == 0 || time < p->oldest_by_policy);
}

/* An undo or a merge can be undone under any policy, for as long as its two snapshots last. */
static bool is_recent_undo(const struct pruning *p, const struct run *run) {
    return run_is_undo_or_merge(run) &&
           VV_MAX(run->start, run->end) >
               varve_time_ago(p->fs->rows.db, SNAPSHOTS_UNDO_LIFETIME_NS);
}

static int note_run(void *context, const struct run *run, vv_error *err) {
    struct pruning *const p = context;
    const struct run_use use = {run->number, run->parent,
                                !has_expired(p, VV_MAX(run->start, run->end)) ||
                                    run_is_supervised(run) || is_recent_undo(p, run)};
    return VEC_PUSH(&p->runs, use) ? 0 : vv_fail_memory(err);
}

static int compare_runs(const void *number, const void *use) {
    return VV_ORDER(*(const uint32_t *)number, ((const struct run_use *)use)->number);
}

static struct run_use *use_of(const struct pruning *p, uint32_t run) {
    return p->runs.len ? bsearch(&run, p->runs.at, p->runs.len, sizeof *p->runs.at, compare_runs)
                       : NULL;
}

static void keep_run(const struct pruning *p, uint32_t run) {
    for (struct run_use *use = use_of(p, run); use; use = use_of(p, use->parent))
        use->is_kept = true;
}

/* An actor's last change is within ACTOR_REFRESH_NS of its row's, and within its run unless that
 * had exited. */
static int prune_actor(void *context, uint32_t number, const struct actor *actor, int64_t committed,
                       vv_error *err) {
    const struct pruning *const p = context;
    struct actors *const a = p->fs->actors;
    int64_t last_use = committed + ACTOR_REFRESH_NS;
    struct run run = {0};
    if (!(actor->exited & 1) && actor_rows_get_run(&p->rows, actor->run, &run, err) < 0)
        return vv_error_code(err);
    if (run.end) last_use = VV_MIN(last_use, run.end);
    if (a->is_closing) return vv_fail(err, -ECANCELED, "the filesystem is closing");
    if (last_use > varve_now(a->db) || !has_expired(p, last_use) || is_recent_undo(p, &run) ||
        branch_actors_have(&p->in_branches, number)) {
        keep_run(p, actor->run);
        return 0;
    }
    struct varve_batch *batch = NULL;
    if (actors_new_batch(a, &batch, err) < 0) return vv_error_code(err);
    actor_rows_delete_actor(&p->rows, batch, number, committed);
    const int rc = actors_commit_batch(batch, NULL, err);
    if (rc == -ECANCELED) keep_run(p, actor->run); /* It has just been used again. */
    return rc == -ECANCELED ? 0 : rc;
}

/* A run stays if one of its processes has come back to life since the actors were listed. */
static int prune_run_locked(const struct pruning *p, uint32_t number, int64_t since,
                            vv_error *err) {
    struct actors *const a = p->fs->actors;
    for (const struct known_actor *at = a->known; at < a->known + ACTORS_CACHED; at++) {
        if (at->run != number || at->stored < since) continue;
        keep_run(p, number);
        return 0;
    }
    struct run run;
    struct varve_batch *batch = NULL;
    const int found = actor_rows_get_run(&p->rows, number, &run, err);
    if (found <= 0) return found;
    if (actors_new_batch(a, &batch, err) < 0) return vv_error_code(err);
    actor_rows_delete_run(&p->rows, batch, &run);
    return actors_commit_batch(batch, NULL, err);
}

int actors_prune(struct fs *fs, vv_error *err) {
    struct actors *const a = fs->actors;
    struct pruning p = {.fs = fs_main_tree(fs)};
    struct varve_retention policy;
    (void)varve_retention_get_tiers(a->db, NULL, &policy);
    const int64_t longest_ns = VV_MAX(policy.all_ns, policy_thinned_reach_ns(&policy));
    p.oldest_by_policy = longest_ns == VARVE_FOREVER ? 0 : varve_time_ago(a->db, longest_ns);
    const int64_t since = varve_now(a->db);
    int rc = actors_get_rows(a, &p.rows, err);
    if (rc == 0) rc = branch_actors_find(fs, &p.in_branches, err);
    if (rc == 0) rc = actor_rows_list_runs(&p.rows, note_run, &p, err);
    if (rc == 0) rc = actor_rows_list_actors(&p.rows, prune_actor, &p, err);
    /* The newest first, since a run that stays keeps the older one around it. */
    for (size_t i = p.runs.len; rc == 0 && i-- > 0 && !a->is_closing;) {
        pthread_mutex_lock(&a->mu);
        if (p.runs.at[i].is_kept)
            keep_run(&p, p.runs.at[i].parent);
        else
            rc = prune_run_locked(&p, p.runs.at[i].number, since, err);
        pthread_mutex_unlock(&a->mu);
    }
    VEC_FREE(&p.runs);
    branch_actors_free(&p.in_branches);
    return rc < 0 ? vv_wrap(err, "remove old runs") : 0;
}

static void *prune_in_background(void *argument) {
    struct fs *const fs = argument;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    vv_error err;
    if (actors_prune(fs, &err) < 0 && err.code != -ECANCELED) vv_log(VV_LOG_WARNING, "%s", err.msg);
    fs->actors->is_pruning = false;
    return NULL;
}

void actors_prune_if_due_locked(struct fs *fs) {
    struct actors *const a = fs->actors;
    if (a->is_pruning || thread_now_ns() < a->next_pruning_ns) return;
    a->next_pruning_ns = thread_now_ns() + ACTOR_REFRESH_NS;
    if (a->has_pruner) pthread_join(a->pruner, NULL);
    vv_error ignored; /* The next hour will do. */
    a->is_pruning = true;
    a->has_pruner = thread_start(&a->pruner, "varve-prune", prune_in_background, fs, &ignored) == 0;
    if (!a->has_pruner) a->is_pruning = false;
}

/* ---- Purge ---- */

struct name_purge {
    struct actors *actors;
    struct actor_rows rows;
    VEC(struct recorded_name {
        uint64_t hash;
        bool is_purged;
    })
    names;
    size_t sorted; /* The first so many are in order, and differ. */
    bool has_purged;
};

static uint64_t hash_of(const char *name) {
    return XXH3_64bits(name, strlen(name));
}

static int compare_names(const void *a, const void *b) {
    return VV_ORDER(((const struct recorded_name *)a)->hash,
                    ((const struct recorded_name *)b)->hash);
}

static struct recorded_name *find_name(const struct name_purge *p, const char *name) {
    const struct recorded_name key = {.hash = hash_of(name)};
    return p->sorted ? bsearch(&key, p->names.at, p->sorted, sizeof key, compare_names) : NULL;
}

static void sort_names(struct name_purge *p) {
    VEC_SORT(&p->names, compare_names);
    p->sorted = 0;
    for (size_t i = 0; i < p->names.len; i++)
        if (i == 0 || p->names.at[i].hash != p->names.at[p->sorted - 1].hash)
            p->names.at[p->sorted++] = p->names.at[i];
    p->names.len = p->sorted;
}

static int add_name(struct name_purge *p, const char *name, vv_error *err) {
    if (find_name(p, name)) return 0;
    if (!VEC_PUSH(&p->names, (struct recorded_name){.hash = hash_of(name)}))
        return vv_fail_memory(err);
    if (p->names.len > 2 * p->sorted) sort_names(p);
    return 0;
}

static int add_programs(void *purge, uint32_t number, const struct actor *actor, int64_t committed,
                        vv_error *err) {
    (void)number, (void)committed;
    for (const char *name = NULL; (name = actor_next_program(actor, name));)
        if (add_name(purge, name, err) < 0) return vv_error_code(err);
    return 0;
}

static int add_run_names(void *purge, const struct run *run, vv_error *err) {
    return add_name(purge, run->name, err) < 0 ? vv_error_code(err)
                                               : add_name(purge, run->program, err);
}

int name_purge_open(struct fs *fs, struct name_purge **out, vv_error *err) {
    struct name_purge *const p = calloc(1, sizeof *p);
    if (!p) return vv_fail_memory(err);
    p->actors = fs->actors;
    if (actors_get_rows(p->actors, &p->rows, err) < 0 ||
        actor_rows_list_actors(&p->rows, add_programs, p, err) < 0 ||
        actor_rows_list_runs(&p->rows, add_run_names, p, err) < 0) {
        name_purge_close(p);
        return vv_error_code(err);
    }
    sort_names(p);
    *out = p;
    return 0;
}

static void note_name(struct name_purge *p, const char *name) {
    struct recorded_name *const found = find_name(p, name);
    if (found) found->is_purged = p->has_purged = true;
}

/* If a program's command line did not have its name, it is recorded as the kernel had cut it. */
void name_purge_note(struct name_purge *p, const char *name) {
    note_name(p, name);
    char cut[PROGRAM_COMM_SIZE];
    if (snprintf(cut, sizeof cut, "%s", name) >= PROGRAM_COMM_SIZE) note_name(p, cut);
}

static bool is_purged(const struct name_purge *p, const char *name) {
    const struct recorded_name *const found = find_name(p, name);
    return found && found->is_purged;
}

static int rename_programs(void *context, uint32_t number, const struct actor *actor,
                           int64_t committed, vv_error *err) {
    (void)committed;
    const struct name_purge *const p = context;
    struct actor renamed = {.uid = actor->uid, .run = actor->run, .exited = actor->exited};
    for (const char *name = NULL; (name = actor_next_program(actor, name));)
        actor_add_program(&renamed, is_purged(p, name) ? PURGED_NAME : name);
    if (renamed.programs_hash == actor->programs_hash) return 0;
    struct varve_batch *batch = NULL;
    if (actors_new_batch(p->actors, &batch, err) < 0) return vv_error_code(err);
    actor_rows_put_actor(&p->rows, batch, number, &renamed);
    return actors_commit_batch(batch, NULL, err);
}

static int rename_run(void *context, const struct run *run, vv_error *err) {
    const struct name_purge *const p = context;
    if (!is_purged(p, run->name) && !is_purged(p, run->program)) return 0;
    struct run renamed = *run;
    if (is_purged(p, run->name)) renamed.name[0] = '\0';
    if (is_purged(p, run->program)) memcpy(renamed.program, PURGED_NAME, sizeof PURGED_NAME);
    struct varve_batch *batch = NULL;
    if (actors_new_batch(p->actors, &batch, err) < 0) return vv_error_code(err);
    actor_rows_put_names(&p->rows, batch, &renamed);
    return actors_commit_batch(batch, NULL, err);
}

int name_purge_commit(struct name_purge *p, vv_error *err) {
    if (!p->has_purged) return 0;
    /* A later program of that name is another, and must not get a renamed actor's number. */
    pthread_mutex_lock(&p->actors->mu);
    memset(p->actors->known, 0, sizeof p->actors->known);
    pthread_mutex_unlock(&p->actors->mu);
    if (actor_rows_list_actors(&p->rows, rename_programs, p, err) < 0) return vv_error_code(err);
    return actor_rows_list_runs(&p->rows, rename_run, p, err);
}

void name_purge_close(struct name_purge *p) {
    if (p) VEC_FREE(&p->names);
    free(p);
}
