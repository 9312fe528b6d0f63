#include "fs/core/actors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "fs/core/actors_state.h"
#include "fs/core/fs_state.h"
#include "table/system_tables.h"

#define UNDO_PROGRAM "undo"
#define RETRY_NS VV_NS_PER_S
#define REFRESH_MARGIN_NS VV_NS_PER_MINUTE /* A write is committed some time after it is made. */
#define FIRST_PRUNING_NS VV_NS_PER_MINUTE

int actors_get_rows(struct actors *a, struct actor_rows *out, vv_error *err) {
    pthread_mutex_lock(&a->mu);
    *out = a->rows;
    pthread_mutex_unlock(&a->mu);
    return out->table ? 0 : actor_rows_find(a->db, out, err);
}

/* A process is in the run of its parent, unless its tag is that of a run within that one. So a
 * changed tag leads to no other run, and nobody but root can join another user's by copying its
 * tag, which /proc shows to all. */
static uint32_t choose_run(void *context, uint32_t inherited, uint64_t tag, uint32_t uid) {
    struct actor_rows rows;
    struct run run;
    vv_error ignored;
    if (actors_get_rows(context, &rows, &ignored) < 0 ||
        actor_rows_get_tagged_run(&rows, tag, &run, &ignored) <= 0 ||
        (uid != run.uid && uid != 0) ||
        (inherited && actor_rows_depth_in(&rows, run.number, inherited, &ignored) <= 0))
        return inherited;
    return run.number;
}

struct actors *actors_new(struct varve *db) {
    struct actors *const a = calloc(1, sizeof *a);
    if (a) a->processes = processes_new(choose_run, a);
    if (!a || !a->processes) {
        free(a);
        return NULL;
    }
    a->db = db;
    a->next_pruning_ns = thread_now_ns() + FIRST_PRUNING_NS;
    pthread_mutex_init(&a->mu, NULL);
    return a;
}

void actors_free(struct actors *a) {
    if (!a) return;
    a->is_closing = true;
    if (a->has_pruner) pthread_join(a->pruner, NULL);
    processes_free(a->processes);
    pthread_mutex_destroy(&a->mu);
    free(a);
}

void actors_act_for_writer(struct fs *fs, struct sender sender, struct sender opener) {
    struct actor actor;
    const pid_t process = processes_describe(fs->actors->processes, sender.thread, &actor);
    const bool is_helper = process && process == opener.thread && process != sender.thread;
    actor.uid = is_helper ? opener.uid : sender.uid;
    actor_set_current(&actor);
}

void actors_act_for(struct fs *fs, struct sender sender) {
    actors_act_for_writer(fs, sender, sender);
}

uint32_t actors_run_of(struct fs *fs, pid_t thread) {
    struct actor actor;
    (void)processes_describe(fs->actors->processes, thread, &actor);
    return actor.run;
}

/* ---- Writing the table ---- */

int actors_new_batch(struct actors *a, struct varve_batch **out, vv_error *err) {
    if (system_tables_batch_new(a->db, out, err) < 0) return vv_error_code(err);
    varve_batch_allow_reserve(*out);
    return 0;
}

int actors_commit_batch(struct varve_batch *batch, int64_t *time, vv_error *err) {
    const int rc = varve_batch_commit(batch, time, err);
    varve_batch_free(batch);
    return rc;
}

static int load_locked(struct actors *a, vv_error *err) {
    if (a->is_loaded) return 0;
    if (actor_rows_make(a->db, &a->rows, err) < 0 ||
        actor_rows_get_counters(&a->rows, &a->counters, err) < 0)
        return vv_error_code(err);
    a->is_loaded = true;
    return 0;
}

/* The counter is raised in memory first, since a commit that fails may yet be in the log. */
static int take_number_locked(struct actors *a, uint32_t *counter, struct varve_batch **batch,
                              vv_error *err) {
    if (*counter == UINT32_MAX) return vv_fail(err, -EOVERFLOW, "every number has been used");
    if (actors_new_batch(a, batch, err) < 0) return vv_error_code(err);
    ++*counter;
    actor_rows_put_counters(&a->rows, *batch, a->counters);
    return 0;
}

/* Fills `numbers` with the run and those around it, and *exited as in struct actor. Returns how
 * many there are. */
static int climb_runs(const struct actor_rows *rows, uint32_t number,
                      uint32_t numbers[static RUN_MAX_DEPTH], uint32_t *exited, vv_error *err) {
    int depth = 0;
    *exited = 0;
    for (struct run run; number && depth < RUN_MAX_DEPTH; number = run.parent) {
        const int found = actor_rows_get_run(rows, number, &run, err);
        if (found <= 0) return found < 0 ? found : depth;
        if (run.end) *exited |= UINT32_C(1) << depth;
        numbers[depth++] = number;
    }
    return depth;
}

/* ---- Recording ---- */

/* Returns the actor's slot, or else the one to give it. */
static struct known_actor *slot_locked(struct actors *a, uint64_t fingerprint) {
    struct known_actor *oldest = NULL;
    for (size_t i = 0; i < ACTORS_PROBES; i++) {
        struct known_actor *const slot = &a->known[((fingerprint >> 32) + i) % ACTORS_CACHED];
        if (slot->fingerprint == fingerprint) return slot;
        if (!oldest || slot->stored < oldest->stored) oldest = slot;
    }
    return oldest;
}

static int store_actor_locked(struct actors *a, const struct actor *current,
                              struct known_actor *slot, vv_error *err) {
    struct actor actor;
    actor_copy(&actor, current);
    uint32_t runs[RUN_MAX_DEPTH];
    const int depth = climb_runs(&a->rows, actor.run, runs, &actor.exited, err);
    if (depth < 0) return depth;
    if (depth == 0) actor.run = 0;

    struct known_actor next = {actor_fingerprint(current), slot->number, actor.run, depth > 1,
                               .exited = actor.exited};
    const bool is_new = slot->fingerprint != next.fingerprint || slot->run != next.run ||
                        slot->exited != next.exited;
    struct varve_batch *batch = NULL;
    if ((is_new ? take_number_locked(a, &a->counters.actors, &batch, err)
                : actors_new_batch(a, &batch, err)) < 0)
        return vv_error_code(err);
    if (is_new) next.number = a->counters.actors;
    actor_rows_put_actor(&a->rows, batch, next.number, &actor);
    if (actors_commit_batch(batch, &next.stored, err) < 0) return vv_error_code(err);
    *slot = next;
    return 0;
}

static int index_locked(struct actors *a, const struct known_actor *actor, uint64_t id,
                        vv_error *err) {
    const struct indexed_group wanted = {actor->run, id / RUN_INDEX_GROUP};
    const uint64_t spread = UINT64_C(2654435761) * wanted.run;
    struct indexed_group *const slot = &a->indexed[(spread + wanted.group) % INDEX_CELLS_CACHED];
    if (slot->run == wanted.run && slot->group == wanted.group) return 0;

    uint32_t runs[RUN_MAX_DEPTH] = {actor->run};
    uint32_t exited;
    const int depth = actor->is_nested ? climb_runs(&a->rows, actor->run, runs, &exited, err) : 1;
    struct varve_batch *batch = NULL;
    if (depth < 0 || actors_new_batch(a, &batch, err) < 0) return vv_error_code(err);
    for (int i = 0; i < depth; i++) actor_rows_put_index(&a->rows, batch, runs[i], id);
    if (actors_commit_batch(batch, NULL, err) < 0) return vv_error_code(err);
    *slot = wanted;
    return 0;
}

/* The store's clock is slow to read, and a reading from within this second will do. */
static bool is_fresh_locked(struct actors *a, const struct known_actor *slot) {
    const time_t second = time(NULL);
    if (second != a->clock_read_s) a->clock_reading = varve_now(system_store(a->db));
    a->clock_read_s = second;
    return slot->stored && a->clock_reading - slot->stored < ACTOR_REFRESH_NS - REFRESH_MARGIN_NS;
}

/* The log keeps the order of commits, so no crash leaves a change without these rows. */
static int record_locked(struct fs *fs, const struct actor *actor, uint64_t id, uint32_t *number,
                         vv_error *err) {
    struct actors *const a = fs->actors;
    if (load_locked(a, err) < 0) return vv_error_code(err);
    const uint64_t fingerprint = actor_fingerprint(actor);
    struct known_actor *const slot = slot_locked(a, fingerprint);
    const bool is_fresh = slot->fingerprint == fingerprint && is_fresh_locked(a, slot);
    if ((!is_fresh && store_actor_locked(a, actor, slot, err) < 0) ||
        (slot->run && index_locked(a, slot, id, err) < 0))
        return vv_error_code(err);
    *number = slot->number;
    if (!is_fresh) actors_prune_if_due_locked(fs_main_tree(fs));
    return 0;
}

static void note_change_without_history(struct actors *a, uint32_t run) {
    if (!run || a->without_history[run % RUNS_NOTED] == run) return;
    uint32_t runs[RUN_MAX_DEPTH] = {run};
    uint32_t exited;
    struct actor_rows rows;
    vv_error ignored;
    const int depth = actors_get_rows(a, &rows, &ignored) < 0
                          ? 0
                          : climb_runs(&rows, run, runs, &exited, &ignored);
    /* The innermost comes last, since another thread that sees it takes the rest for done. */
    for (int i = VV_MAX(depth, 1); i-- > 0;) a->without_history[runs[i] % RUNS_NOTED] = runs[i];
}

bool actors_are_wanted_for(struct fs *fs, uint64_t id) {
    return fs_keeps_history(id) || fs->actors->first_run != 0;
}

bool actors_run_left_no_history(struct fs *fs, uint32_t run) {
    return run && fs->actors->without_history[run % RUNS_NOTED] == run;
}

bool actors_run_is_remembered(struct fs *fs, uint32_t run) {
    const uint32_t first = fs->actors->first_run;
    return first != 0 && run >= first && fs->actors->without_history[run % RUNS_NOTED] <= run;
}

uint32_t actors_record(struct fs *fs, uint64_t id) {
    const struct actor *const actor = actor_current();
    struct actors *const a = fs->actors;
    if (!actor || fs->is_follower) return ACTOR_UNKNOWN;
    if (!fs_keeps_history(id)) {
        note_change_without_history(a, actor->run);
        return ACTOR_UNKNOWN;
    }
    uint32_t number = ACTOR_UNKNOWN;
    vv_error err;
    pthread_mutex_lock(&a->mu);
    /* Attempts to make the table are slow, so on a full disk not every change makes one. */
    if ((a->is_loaded || thread_now_ns() >= a->retry_ns) &&
        record_locked(fs, actor, id, &number, &err) < 0 && thread_now_ns() >= a->retry_ns) {
        a->retry_ns = thread_now_ns() + RETRY_NS;
        if (!fs_is_unwritable(err.code))
            vv_log(VV_LOG_ERROR, "cannot record who makes changes: %s", err.msg);
    }
    pthread_mutex_unlock(&a->mu);
    return number;
}

/* ---- Runs ---- */

static int check_run_name(const char *name, vv_error *err) {
    if (!*name || (name[strspn(name, "0123456789")] && strcmp(name, "last") != 0)) return 0;
    return vv_fail(err, -EINVAL, "a run's name cannot be a number or 'last'");
}

static int begin_locked(struct actors *a, struct run *run, vv_error *err) {
    uint32_t around[RUN_MAX_DEPTH];
    uint32_t exited;
    if (load_locked(a, err) < 0) return vv_error_code(err);
    const int depth = climb_runs(&a->rows, run->parent, around, &exited, err);
    if (depth < 0) return depth;
    if (depth == RUN_MAX_DEPTH)
        return vv_fail(err, -ELOOP, "runs cannot lie more than %d deep", RUN_MAX_DEPTH);
    if (depth == 0) run->parent = 0;
    const int is_taken =
        actor_rows_get_tagged_run(&a->rows, run->supervisor.tag, &(struct run){0}, err);
    if (is_taken) return is_taken < 0 ? is_taken : vv_fail(err, -EEXIST, "its tag is in use");

    struct varve_batch *batch = NULL;
    if (take_number_locked(a, &a->counters.runs, &batch, err) < 0) return vv_error_code(err);
    run->number = a->counters.runs;
    if (a->first_run == 0) a->first_run = run->number;
    actor_rows_put_start(&a->rows, batch, run);
    return actors_commit_batch(batch, &run->start, err);
}

static void act_in_run(uint32_t run) {
    struct actor actor = *actor_current();
    actor.run = run;
    actor_set_current(&actor);
}

/* "varve" would not tell an undo's changes from a restore's, and the command may be out of sight.
 */
static void act_as_program_of(struct run *run) {
    struct actor actor = {.uid = actor_current()->uid, .run = actor_current()->run};
    if (run->is_undo) memcpy(run->program, UNDO_PROGRAM, sizeof UNDO_PROGRAM);
    actor_add_program(&actor, run->program);
    actor_add_programs_of(&actor, actor_current());
    actor_set_current(&actor);
}

int actors_begin_run(struct fs *fs, struct run *run, vv_error *err) {
    if (check_run_name(run->name, err) < 0) return vv_error_code(err);
    if (!actor_current()) actor_set_current(&(struct actor){.uid = geteuid()});
    if (run_is_undo_or_merge(run)) act_as_program_of(run);
    run->uid = actor_current()->uid;
    run->parent = actor_current()->run;
    (void)snprintf(run->branch, sizeof run->branch, "%s", fs->branch.name ? fs->branch.name : "");
    if (!run->supervisor.tag) run->supervisor.pid = getpid();
    pthread_mutex_lock(&fs->actors->mu);
    const int rc = begin_locked(fs->actors, run, err);
    pthread_mutex_unlock(&fs->actors->mu);
    if (rc < 0) return vv_wrap(err, "cannot start a run");
    if (run->supervisor.tag) processes_forget(fs->actors->processes, run->supervisor.pid);
    act_in_run(run->number);
    return 0;
}

bool run_is_supervised(const struct run *run) {
    const struct run_supervisor *const s = &run->supervisor;
    if (run->end) return false;
    return s->tag ? process_tag(s->pid) == s->tag && process_is_alive(s->pid) : s->pid == getpid();
}

/* A later branch of the same name has no schema at the run's start. */
bool run_is_of_tree(const struct run *run, const struct rows *rows) {
    const char *const branch = branch_name_in(BRANCH_TABLE_PREFIX, rows->table);
    if (!branch) return !*run->branch;
    return strcmp(branch, run->branch) == 0 && varve_table_schema_at(rows->table, run->start);
}

static int end_locked(struct actors *a, uint32_t number, int status, struct run *run,
                      vv_error *err) {
    if (load_locked(a, err) < 0) return vv_error_code(err);
    const int found = actor_rows_get_run(&a->rows, number, run, err);
    if (found == 0) return vv_fail(err, -ENOENT, "there is no such run");
    if (found < 0 || run->end) return VV_MIN(found, 0);
    struct varve_batch *batch = NULL;
    if (actors_new_batch(a, &batch, err) < 0) return vv_error_code(err);
    actor_rows_put_end(&a->rows, batch, number, status);
    if (actors_commit_batch(batch, NULL, err) < 0) return vv_error_code(err);
    for (struct known_actor *at = a->known; at < a->known + ACTORS_CACHED; at++)
        if (at->run == number || at->is_nested) at->stored = 0;
    return 0;
}

int actors_end_run(struct fs *fs, uint32_t number, int status, vv_error *err) {
    /* Writes are committed before, so that the command's lie within its run; and after, so that no
     * later write joins a buffer from before the end. Those that fail keep their actor. */
    struct run run;
    (void)committer_commit_all(fs);
    pthread_mutex_lock(&fs->actors->mu);
    const int rc = end_locked(fs->actors, number, status, &run, err);
    pthread_mutex_unlock(&fs->actors->mu);
    if (rc < 0) return vv_wrap(err, "cannot end run %" PRIu32, number);
    (void)committer_commit_all(fs);
    if (actor_current() && actor_current()->run == number) act_in_run(run.parent);
    return 0;
}
