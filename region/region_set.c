/* Creates, recovers and closes a region set, and looks up its tables and regions. */
#include <stdlib.h>

#include "base/log.h"
#include "region/catalog_table.h"
#include "region/changed_seconds.h"
#include "region/commit.h"
#include "region/fork_times.h"
#include "region/maintenance.h"
#include "region/set_state.h"
#include "region/shared.h"

int region_set_stop(struct region_set *set, vv_error *err) {
    vv_error_prefix(err, "the store takes no writes until it is opened again");
    pthread_mutex_lock(&set->state_mu);
    if (!set->has_stopped) set->stop_cause = *err;
    set->has_stopped = true;
    pthread_mutex_unlock(&set->state_mu);
    return vv_error_code(err);
}

int region_set_check_running(struct region_set *set, vv_error *err) {
    return set->has_stopped ? vv_fail_as(err, &set->stop_cause) : 0;
}

static int save_root(struct region_set *set, int64_t flushed, const struct features *features,
                     vv_error *err) {
    const struct root root = {set->created, set->catalog_region,     flushed,
                              set->copied,  clock_save(&set->clock), *features};
    if (root_save(set->env, &root, err) < 0) return vv_error_code(err);
    set->saved_lower_bound = root.clock.lower_bound;
    return 0;
}

int region_set_save_root(struct region_set *set, int64_t flushed, vv_error *err) {
    return save_root(set, flushed, &set->features, err);
}

static struct region_set *set_new(struct env *env, const struct region_options *options,
                                  const struct root *root) {
    struct region_set *set = calloc(1, sizeof *set);
    if (set) set->active = generation_new();
    if (!set || !set->active) {
        free(set);
        return NULL;
    }
    set->options = *options;
    set->env = env;
    set->file_options =
        (struct file_options){env, options->cache, options->compress_level, &set->obsolete_files};
    list_init(&set->pins);
    clock_init(&set->clock, env, root->clock);
    set->created = root->created;
    set->features = root->features;
    set->copied = root->catalog ? root->copied : 0;
    set->saved_lower_bound = root->clock.lower_bound;
    set->catalog_region = root->catalog;
    set->last_commit = root->flushed;
    /* The root tells nothing of how far a node's log has been flushed. */
    set->flushed = options->sharing ? root->created : root->flushed;
    workers_init(&set->workers);
    pthread_mutex_init(&set->flush_mu, NULL);
    pthread_mutex_init(&set->compact_mu, NULL);
    pthread_mutex_init(&set->naming_mu, NULL);
    pthread_mutex_init(&set->layout_mu, NULL);
    pthread_mutex_init(&set->commit_mu, NULL);
    pthread_mutex_init(&set->state_mu, NULL);
    pthread_mutex_init(&set->shared.commit_mu, NULL);
    pthread_mutex_init(&set->shared.refresh_mu, NULL);
    return set;
}

static void set_free(struct region_set *set) {
    workers_stop(&set->workers);
    wal_close(set->wal);
    table_list_free(&set->tables);
    rules_release(set->rules);
    rules_release(set->stored_rules);
    erasures_release(set->erasures);
    loss_records_free(&set->loss_records);
    generation_release(set->active);
    generation_release(set->frozen);
    VEC_FREE(&set->shared.seconds);
    buf_free(&set->shared.prepared);
    manifest_cache_free(&set->shared.ancestors);
    pthread_mutex_destroy(&set->shared.refresh_mu);
    pthread_mutex_destroy(&set->shared.commit_mu);
    pthread_mutex_destroy(&set->state_mu);
    pthread_mutex_destroy(&set->commit_mu);
    pthread_mutex_destroy(&set->layout_mu);
    pthread_mutex_destroy(&set->naming_mu);
    pthread_mutex_destroy(&set->compact_mu);
    pthread_mutex_destroy(&set->flush_mu);
    workers_destroy(&set->workers);
    clock_destroy(&set->clock);
    free(set);
}

static int make_rules(struct region_set *set, vv_error *err) {
    struct rules *const rules = rules_new(set->created);
    const int status = rules ? rules_save(set->env, rules, err) : vv_fail_memory(err);
    rules_release(rules);
    return status;
}

/* The root is stored first, so that after a crash the directory is known to be a half-made
 * store. */
static int make_store(struct region_set *set, vv_error *err) {
    set->last_commit = set->flushed = set->created = clock_tick(&set->clock);
    if (region_set_save_root(set, set->flushed, err) < 0 || wal_create(set->env, err) < 0 ||
        make_rules(set, err) < 0 ||
        catalog_write(&set->file_options, NULL, 0, set->created, &set->catalog_region, err) < 0)
        return vv_error_code(err);
    return region_set_save_root(set, set->flushed, err);
}

static int finish_rewind(struct region_set *set, vv_error *err) {
    const bool may_write = !set->options.is_read_only && !set->options.sharing;
    if (rules_install_staged(set->env, set->catalog_region, may_write, err) < 0)
        return vv_error_code(err);
    if (!may_write || !features_remove(&set->features, FEATURE_UNFINISHED_REWIND)) return 0;
    return region_set_save_root(set, set->flushed, err);
}

static int recover(struct region_set *set, vv_error *err) {
    const struct region_options *const options = &set->options;
    const bool has_log = !options->sharing || options->sharing->node;
    const bool is_log_new = options->sharing && options->sharing->is_joining;
    if (finish_rewind(set, err) < 0 || rules_load(set->env, &set->rules, err) < 0)
        return vv_error_code(err);
    set->stored_rules = rules_hold(set->rules);
    /* A repair, or a copy that was cut short, can leave a horizon beyond the last commit. */
    for (size_t i = 0; i < set->rules->list.len; i++)
        set->last_commit = VV_MAX(set->last_commit, set->rules->list.at[i].readable.horizon);
    clock_raise(&set->clock, set->last_commit);
    if (loss_records_load(set->env, &set->loss_records, err) < 0 ||
        erasures_load(set->env, &set->erasures, err) < 0 || catalog_load(set, err) < 0 ||
        (options->before_replay && options->before_replay(options->owner, err) < 0) ||
        changes_open(set, err) < 0 || (is_log_new && wal_create(set->env, err) < 0) ||
        (has_log && wal_open(set->env, commit_replay, set, &set->wal, err) < 0))
        return vv_error_code(err);
    /* In a cluster only compactions go by these rules, until the master has stored the times. */
    if (!fork_times_restore_locked(set, set->stored_rules)) return vv_fail_memory(err);
    set->fixed = set->settled = set->last_commit;
    if (set->options.is_read_only) {
        vv_error_set(&set->stop_cause, -EROFS, "the store is open only for reading");
        set->has_stopped = true;
    }
    return set->options.has_threads ? workers_start(set, err) : 0;
}

int region_set_open(struct env *env, const struct region_options *options, struct region_set **out,
                    bool *is_new, vv_error *err) {
    struct root root = {0};
    if (root_load(env, &root, err) < 0 ||
        features_allow(&root.features, options->is_read_only ? USE_READING : USE_WRITING, err) < 0)
        return vv_error_code(err);
    const bool is_made = root.catalog != 0;
    if (is_made && options->mode == VARVE_CREATE_NEW)
        return vv_fail(err, -EEXIST, "there is a store already");
    if (!is_made && root.copied)
        return vv_fail(err, -ENODATA, "its first copy did not finish; run varve copy again");
    if (!is_made && options->mode == VARVE_OPEN_EXISTING)
        return vv_fail(err, -ENOENT, "there is no store in this directory");
    struct region_set *set = set_new(env, options, &root);
    if (!set) return vv_fail_memory(err);
    if ((!is_made && make_store(set, err) < 0) || recover(set, err) < 0) {
        set_free(set);
        return vv_error_code(err);
    }
    *out = set;
    *is_new = !is_made;
    return 0;
}

int region_set_allow_writing(const struct region_set *set, vv_error *err) {
    return features_allow(&set->features, USE_WRITING, err);
}

int region_set_start_writing(struct region_set *set, vv_error *err) {
    set->options.is_read_only = false;
    set->options.has_threads = true;
    set->has_stopped = false;
    return workers_start(set, err) < 0 ? region_set_stop(set, err) : 0;
}

/* Another process of a cluster may have changed the root since this one read it. */
static int add_shared_feature(struct region_set *set, enum feature feature, vv_error *err) {
    pthread_mutex_lock(&set->compact_mu);
    int status = shared_begin_change(set, err);
    if (status == 0) {
        status = root_add_feature(set->env, feature, err);
        shared_end_change(set);
    }
    pthread_mutex_unlock(&set->compact_mu);
    return status;
}

static void set_features(struct region_set *set, const struct features *features) {
    pthread_mutex_lock(&set->state_mu);
    set->features = *features;
    pthread_mutex_unlock(&set->state_mu);
}

struct features set_get_features(struct region_set *set) {
    pthread_mutex_lock(&set->state_mu);
    const struct features features = set->features;
    pthread_mutex_unlock(&set->state_mu);
    return features;
}

int region_set_add_feature(struct region_set *set, enum feature feature, vv_error *err) {
    struct features next = set_get_features(set);
    if (features_have(&next, feature)) return 0;
    if (region_set_check_running(set, err) < 0 ||
        (set->options.sharing && add_shared_feature(set, feature, err) < 0))
        return vv_error_code(err);
    pthread_mutex_lock(&set->flush_mu);
    next = set->features;
    features_add(&next, feature);
    const int status = set->options.sharing ? 0 : save_root(set, set->flushed, &next, err);
    /* Only now, since another thread that sees the flag goes on to use the feature. */
    if (status == 0) set_features(set, &next);
    pthread_mutex_unlock(&set->flush_mu);
    return status;
}

void region_set_interrupt(struct region_set *set) {
    workers_stop(&set->workers);
}

static int finish(struct region_set *set, vv_error *err) {
    workers_stop(&set->workers);
    const int status = commit_sync_log(set, err);
    /* The log now has it all, so the rest only spares the next open some work. */
    vv_error ignored;
    if (status == 0 && region_set_flush(set, &ignored) < 0) {
        vv_log(VV_LOG_WARNING, "the log stays, to be replayed: %s", ignored.msg);
        (void)wal_mark_synced(set->wal, &ignored);
    }
    while (status == 0 && split_next_oversized(set)) continue;
    /* A time that was only read must not come again either, should the system's clock go back. */
    if (status == 0 && clock_save(&set->clock).lower_bound > set->saved_lower_bound)
        (void)region_set_save_root(set, set->flushed, &ignored);
    return status;
}

int region_set_close(struct region_set *set, vv_error *err) {
    /* A node has handed its regions over by now, or leaves its log to be recovered. */
    const int status = set->options.is_read_only || set->options.sharing ? 0 : finish(set, err);
    set_free(set);
    return status;
}

/* ---- Finding tables and regions ---- */

struct varve_table *set_new_table(struct region_set *set, uint32_t id,
                                  struct schema_version *latest) {
    struct varve_table *const t = table_new(id, latest);
    if (!t) return NULL;
    t->backend = set->options.backend;
    t->set = set;
    if (t->fork.parent && t->fork.parent < VV_MIN(id, set->tables.len)) {
        t->parent = set->tables.at[t->fork.parent];
        t->depth = t->parent->depth + 1;
    }
    return t;
}

struct varve_table *region_set_table(struct region_set *set, uint32_t id) {
    pthread_mutex_lock(&set->state_mu);
    struct varve_table *const t = id < set->tables.len ? set->tables.at[id] : NULL;
    pthread_mutex_unlock(&set->state_mu);
    return t;
}

struct region *set_hold_region(struct varve_table *t, vv_slice row) {
    pthread_mutex_lock(&t->set->state_mu);
    struct region *const r = region_hold(table_region_of(t, row));
    pthread_mutex_unlock(&t->set->state_mu);
    return r;
}

void set_back_off(struct varve_table *t, vv_slice row) {
    struct region *const r = set_hold_region(t, row);
    r->hints.is_backing_off = true;
    region_release(r);
}

struct region *set_hold_next_region(struct varve_table *t, struct region *previous) {
    const bool is_last = previous && previous->end_row.len == 0;
    struct region *const next =
        is_last ? NULL : set_hold_region(t, previous ? previous->end_row : SLICE_EMPTY);
    region_release(previous);
    return next;
}

int table_visit_regions(struct varve_table *t, region_visitor *visit, void *context) {
    struct region *r = NULL;
    int status = 0;
    while (status == 0 && !t->is_released && (r = set_hold_next_region(t, r)) != NULL)
        if (!r->is_remote) status = visit(context, t, r);
    region_release(r);
    return status;
}

int set_visit_regions(struct region_set *set, region_visitor *visit, void *context) {
    struct varve_table *t = NULL;
    int status = 0;
    /* A shared catalog is for whoever has the catalog lock. */
    const uint32_t first = set->options.sharing ? CATALOG_TABLE + 1 : CATALOG_TABLE;
    for (uint32_t id = first; status == 0 && (t = region_set_table(set, id)) != NULL; id++)
        status = table_visit_regions(t, visit, context);
    return status;
}

void *region_set_owner(const struct varve_table *table) {
    return table->set->options.owner;
}
