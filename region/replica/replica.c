#include "region/replica/replica.h"

#include <xxhash.h>

#include "base/env/object.h"
#include "base/env/wrapper.h"
#include "region/catalog/manifest.h"
#include "region/catalog/origin.h"
#include "region/catalog_table.h"
#include "region/lock_checks.h"
#include "region/repair/verify.h"
#include "region/replica/lineage.h"
#include "region/retention/reclaim.h"
#include "region/set_state.h"

struct replica {
    struct region_set *set;
    struct env *to;
    const struct replica_options *options;
    uint64_t bytes;
    struct env *untouched;       /* `to`, read-only. */
    struct region_set *previous; /* The replica as it was before this update. NULL if it is new. */
    object_ids had_files;        /* Of `previous`, in order. */
    bool is_locked;              /* Whether a lock is in force in `previous`. */
    struct origin origin;

    /* The original at one moment. */
    table_list tables; /* From id 1. Their regions hold its files. */
    struct root root;
    struct rules *rules;
    struct origin_settings settings;
    struct erasures *erasures;
    object_ids files;
};

static int fingerprint_run(void *context, const struct run *run) {
    uint64_t *const fingerprint = context;
    *fingerprint =
        XXH3_64bits_withSeed(&sorted_file_summary(run->file)->id, sizeof(uint64_t), *fingerprint);
    return 0;
}

static int fingerprint_region(void *context, struct varve_table *t, struct region *r) {
    (void)t;
    return region_visit_runs(r, fingerprint_run, context);
}

uint64_t replica_fingerprint(struct region_set *set) {
    const uint64_t parts[] = {(uint64_t)set->last_commit,
                              object_fingerprint_of(set->env, OBJECT_RULES, RULES_MAIN),
                              object_fingerprint_of(set->env, OBJECT_ERASURES, 0)};
    uint64_t fingerprint = XXH3_64bits(parts, sizeof parts);
    (void)set_visit_regions(set, fingerprint_region, &fingerprint);
    return fingerprint;
}

static bool may_overwrite(const struct replica *r) {
    return r->options->overwrites && !r->is_locked;
}

static int refuse_to_overwrite(vv_error *err) {
    return history_lock_refuse("it cannot be overwritten, and a copy must go elsewhere", err);
}

/* Passes on the outcome of a check that overwriting would skip. */
static int explain(const struct replica *r, int status, vv_error *err) {
    if (status != -EEXIST || !r->is_locked) return status;
    const vv_error cause = *err;
    (void)refuse_to_overwrite(err);
    return vv_wrap(err, "%s", cause.msg);
}

static int open_previous(struct replica *r, vv_error *err) {
    const bool overwrites = r->options->overwrites;
    struct root root = {0};
    const int found = root_load(r->to, &root, err);
    if (found == -ENOKEY || found == -EBADMSG)
        return vv_fail(err, -ENOTEMPTY, "it is not a replica of this store, or is damaged");
    if (found <= 0) return found;
    if (features_allow(&root.features, USE_REBUILDING, err) < 0) return vv_error_code(err);
    const int is_related =
        root.created == r->set->created ? 1 : lineage_is_shared(r->set->env, r->to, err);
    if (is_related < 0) return is_related;
    if (!is_related)
        return vv_fail(err, -ENOTEMPTY, "it is a store, but not a replica of this one");
    if (root.copied == 0 && !overwrites)
        return vv_fail(err, -ENOTEMPTY,
                       "it is not a replica but an original, which only --overwrite replaces; "
                       "check the order of the two");
    if (root.catalog == 0) return 0;
    const struct region_options options = {.cache = r->set->options.cache, .is_read_only = true};
    bool is_new = false;
    r->untouched = env_read_only_new(r->to);
    if (!r->untouched) return vv_fail_memory(err);
    if (region_set_open(r->untouched, &options, &r->previous, &is_new, err) < 0) {
        if (err->code == -EBADMSG) err->code = -ENOTEMPTY; /* The original is not to blame. */
        return vv_wrap(err, "it does not open");
    }
    if (reclaim_list_files(r->previous, &r->had_files, err) < 0) return vv_error_code(err);
    if (origin_load(r->to, &r->origin, err) < 0) return vv_error_code(err);
    r->is_locked = locks_longest_ns(r->previous) > 0;
    if (r->is_locked && root.copied == 0) return refuse_to_overwrite(err);
    if (may_overwrite(r)) return 0;
    return explain(r, lineage_check_replaceable(r->set, r->previous, &r->origin, err), err);
}

static uint64_t size_in(struct env *env, uint64_t file) {
    const struct object_name name = object_name(OBJECT_SORTED, file);
    struct env_file *opened = NULL;
    uint64_t size = 0;
    vv_error missing;
    if (env->ops->open(env, name.text, &opened, &size, &missing) == 0) env->ops->close(opened);
    return size;
}

/* A crashed store that is only read has its log flushed to an overlay in memory, which gives the
 * same cells a new file each time. If all else in the region is the same, the file from the last
 * update will do. */
static bool stands_for(const struct replica *r, const struct run *had, const struct run *wanted) {
    const struct sorted_summary *const file = sorted_file_summary(had->file);
    const uint64_t wanted_id = sorted_file_summary(wanted->file)->id;
    struct env *const on_disk = r->options->on_disk;
    return file->id == wanted_id ||
           (on_disk && size_in(on_disk, wanted_id) == 0 && size_in(r->to, file->id) >= file->bytes);
}

static bool have_same_runs(const struct replica *r, const run_list *had, const run_list *wanted) {
    bool same = had->len == wanted->len;
    for (size_t i = 0; same && i < had->len; i++) same = stands_for(r, &had->at[i], &wanted->at[i]);
    return same;
}

/* The replica's own region that says the same, or NULL. */
static const struct region *find_equal(const struct replica *r,
                                       const struct schema_version *schema_version,
                                       const struct region *wanted) {
    const struct varve_table *const t =
        r->previous ? region_set_table(r->previous, wanted->table) : NULL;
    const struct region *const old = t ? table_region_of(t, wanted->from_row) : NULL;
    bool same = old && t->schema_version->since == schema_version->since &&
                old->family_count == wanted->family_count && old->through == wanted->through &&
                old->has_chosen_start == wanted->has_chosen_start &&
                slice_equal(old->from_row, wanted->from_row) &&
                slice_equal(old->end_row, wanted->end_row);
    for (uint32_t i = 0; same && i < wanted->family_count; i++)
        same = have_same_runs(r, &old->families[i].live, &wanted->families[i].live) &&
               have_same_runs(r, &old->families[i].history, &wanted->families[i].history);
    return same ? old : NULL;
}

static int take_table(struct replica *r, const struct varve_table *original, vv_error *err) {
    struct schema_version *schema_versions = NULL;
    if (schema_versions_copy(schema_version_at(original->schema_version, r->root.flushed),
                             &schema_versions, err) < 0)
        return vv_error_code(err);
    struct varve_table *const t = table_list_add(&r->tables, original->id, schema_versions);
    if (!t) return vv_fail_memory(err);
    if (original->is_released) return table_set_released(t) ? 0 : vv_fail_memory(err);
    for (size_t i = 0; i < original->regions.len; i++) {
        const struct region *const region = original->regions.at[i];
        const struct region *const equal = find_equal(r, schema_versions, region);
        struct region *const clone =
            region_clone_empty(region, equal ? equal->id : object_new_id(r->to));
        const struct region *const model = equal && r->options->on_disk ? equal : region;
        if (!clone || !region_add_runs(clone, model) || !region_list_files(model, &r->files) ||
            !VEC_PUSH(&t->regions, clone)) {
            region_release(clone);
            return vv_fail_memory(err);
        }
        clone->is_saved = equal != NULL;
    }
    return 0;
}

static int take_moment_locked(struct replica *r, vv_error *err) {
    struct region_set *const set = r->set;
    /* A flush that failed half way has left some regions ahead of the others. */
    if (set->frozen) return vv_fail(err, -EAGAIN, "the store cannot flush just now");
    pthread_mutex_lock(&set->state_mu);
    r->rules = rules_hold(set->stored_rules);
    r->erasures = erasures_hold(set->erasures);
    pthread_mutex_unlock(&set->state_mu);
    (void)clock_tick(&set->clock);
    r->root = (struct root){set->created, 0, set->flushed, set->flushed, clock_save(&set->clock),
                            set->features};
    const struct varve_table *t = NULL;
    for (uint32_t id = CATALOG_TABLE + 1; (t = region_set_table(set, id)) != NULL; id++) {
        if (t->cloned > r->root.flushed || !schema_version_at(t->schema_version, r->root.flushed))
            break; /* Made since. */
        if (take_table(r, t, err) < 0) return vv_error_code(err);
    }
    VEC_SORT(&r->files, object_compare_ids);
    return 0;
}

static int take_moment(struct replica *r, vv_error *err) {
    struct region_set *const set = r->set;
    if (region_set_flush(set, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&set->flush_mu);
    pthread_mutex_lock(&set->layout_mu);
    const int status = take_moment_locked(r, err);
    pthread_mutex_unlock(&set->layout_mu);
    pthread_mutex_unlock(&set->flush_mu);
    return status;
}

static int take_settings(struct replica *r, vv_error *err) {
    r->settings = origin_settings_of(r->set->env, r->rules, r->set->copied);
    if (!r->previous) return 0;
    const struct origin_settings had = origin_settings_of(r->to, r->previous->stored_rules, 0);
    if ((!may_overwrite(r) &&
         explain(r, origin_check(&r->origin, had, r->settings, err), err) < 0) ||
        (r->is_locked && locks_check_update(r->set, r->rules, r->previous, err) < 0))
        return vv_error_code(err);
    return origin_begin_update(r->to, &r->origin, had, r->settings, err);
}

int replica_begin(struct region_set *set, struct env *to, const struct replica_options *options,
                  struct replica **out, vv_error *err) {
    struct replica *r = calloc(1, sizeof *r);
    if (!r) return vv_fail_memory(err);
    *r = (struct replica){.set = set, .to = to, .options = options};
    const struct features features = set_get_features(set);
    if (features_allow(&features, USE_REBUILDING, err) < 0 || open_previous(r, err) < 0 ||
        take_moment(r, err) < 0 || take_settings(r, err) < 0) {
        replica_free(r);
        return vv_error_code(err);
    }
    *out = r;
    return 0;
}

int replica_note_file(struct replica *r, uint64_t bytes, vv_error *err) {
    r->bytes += bytes;
    return r->options->on_file ? r->options->on_file(r->options->context, err) : 0;
}

uint64_t replica_bytes(const struct replica *r) {
    return r->bytes;
}

struct file_walk {
    struct replica *replica;
    vv_error *err;
    enum replica_files which; /* These three are for references. */
    reference_visitor *visit;
    void *context;
};

static int walk_files(struct file_walk *w, run_visitor *visit) {
    const struct replica *const r = w->replica;
    int status = 0;
    for (size_t i = 0; status == 0 && i < r->tables.len; i++)
        for (size_t j = 0; status == 0 && j < r->tables.at[i]->regions.len; j++)
            status = region_visit_runs(r->tables.at[i]->regions.at[j], visit, w);
    return status;
}

static int copy_run(void *context, const struct run *run) {
    const struct file_walk *c = context;
    struct replica *const r = c->replica;
    const struct sorted_summary *const file = sorted_file_summary(run->file);
    const bool had = object_ids_have(&r->had_files, file->id);
    if (had && size_in(r->to, file->id) >= VV_MAX(size_in(r->set->env, file->id), 1)) return 0;
    /* It may be there from another region, or from a copy that was cut short. */
    const struct verify_hooks no_hooks = {0};
    const struct object_name name = object_name(OBJECT_SORTED, file->id);
    struct object *o = NULL;
    vv_error flaw;
    /* A damaged file that the replica uses is replaced only by a sound one. */
    int verdict =
        had ? verify_sorted_file(r->set->env, file, &no_hooks, &flaw, c->err) : FILE_SOUND;
    if (verdict > FILE_SOUND) return vv_fail(c->err, -EBADMSG, "%s: %s", name.text, flaw.msg);
    if (verdict == FILE_SOUND) verdict = verify_sorted_file(r->to, file, &no_hooks, &flaw, c->err);
    if (verdict > FILE_SOUND) {
        if (replica_note_file(r, file->bytes, c->err) < 0 ||
            object_try_remove(r->to, OBJECT_SORTED, file->id, c->err) < 0 ||
            (env_copy(r->set->env, name.text, r->to, name.text, c->err) < 0 &&
             c->err->code != -ENOENT))
            return vv_error_code(c->err);
        verdict = verify_sorted_file(r->to, file, &no_hooks, &flaw, c->err);
    }
    if (verdict > FILE_SOUND) return vv_fail(c->err, -EBADMSG, "%s: %s", name.text, flaw.msg);
    if (verdict == 0) verdict = object_open(r->to, OBJECT_SORTED, file->id, &o, c->err);
    if (verdict == 0) verdict = object_sync(o, c->err);
    object_close(o);
    return verdict;
}

int replica_copy_files(struct replica *r, vv_error *err) {
    /* A root without a catalog tells which store the files belong to, in case this is cut short. */
    if (!r->previous && root_save(r->to, &r->root, err) < 0) return vv_error_code(err);
    return walk_files(&(struct file_walk){.replica = r, .err = err}, copy_run);
}

static int pass_reference(void *context, const struct varve_blob *blob, vv_error *err) {
    const struct file_walk *w = context;
    return loss_records_have_blob(&w->replica->set->loss_records, blob)
               ? 0
               : w->visit(w->context, blob, err);
}

static int pass_references(void *context, const struct run *run) {
    const struct file_walk *w = context;
    if (w->which == REPLICA_NEW_FILES &&
        object_ids_have(&w->replica->had_files, sorted_file_summary(run->file)->id))
        return 0;
    return sorted_file_visit_references(run->file, pass_reference, context, w->err);
}

int replica_visit_references(struct replica *r, enum replica_files which, reference_visitor *visit,
                             void *context, vv_error *err) {
    return walk_files(&(struct file_walk){r, err, which, visit, context}, pass_references);
}

static int save_lists(struct replica *r, vv_error *err) {
    if ((rules_have_locks(r->rules) && root_add_feature(r->to, FEATURE_HISTORY_LOCK, err) < 0) ||
        (rules_have_calendar_tiers(r->rules) &&
         root_add_feature(r->to, FEATURE_CALENDAR_TIERS, err) < 0) ||
        (r->rules->tree_table && root_add_feature(r->to, FEATURE_DIRECTORY_POLICIES, err) < 0))
        return vv_error_code(err);
    const bool has_log = r->previous && wal_bytes(r->previous->wal) == 0;
    if ((!has_log && wal_create(r->to, err) < 0) || rules_save(r->to, r->rules, err) < 0 ||
        (r->erasures && erasures_save(r->to, r->erasures, err) < 0))
        return vv_error_code(err);
    if (r->set->loss_records.losses.len == 0) return 0;
    struct root until_commit = {0};
    if (root_load(r->to, &until_commit, err) < 0) return vv_error_code(err);
    return root_save_losses(r->to, &until_commit, &r->set->loss_records, err);
}

static int list_needed(struct replica *r, object_ids *regions, vv_error *err) {
    const struct file_options file_options = {.env = r->to};
    struct manifest_loader loader = {.file_options = &file_options};
    struct region *catalog = NULL;
    int status = manifest_load(&loader, r->root.catalog, &catalog, NULL, err);
    bool has_memory =
        status < 0 || (region_list_files(catalog, &r->files) && VEC_PUSH(regions, r->root.catalog));
    region_release(catalog);
    manifest_loader_free(&loader);
    for (size_t i = 0; i < r->tables.len; i++)
        for (size_t j = 0; j < r->tables.at[i]->regions.len; j++)
            has_memory &= VEC_PUSH(regions, r->tables.at[i]->regions.at[j]->id);
    VEC_SORT(regions, object_compare_ids);
    VEC_SORT(&r->files, object_compare_ids);
    return has_memory ? status : vv_fail_memory(err);
}

static int clean_up(struct replica *r, vv_error *err) {
    object_ids regions = {0};
    int status = list_needed(r, &regions, err);
    if (status == 0) status = object_sweep(r->to, OBJECT_MANIFEST, object_ids_have, &regions, err);
    if (status == 0) status = object_sweep(r->to, OBJECT_SORTED, object_ids_have, &r->files, err);
    if (status == 0)
        status = object_sweep(r->to, OBJECT_LOG, object_ids_have, &(object_ids){0}, err);
    if (status == 0 && !r->erasures) object_remove(r->to, OBJECT_ERASURES, 0);
    if (status == 0 && r->set->loss_records.losses.len == 0)
        object_remove(r->to, OBJECT_LOSS_RECORDS, 0);
    VEC_FREE(&regions);
    return status;
}

int replica_commit(struct replica *r, int64_t *time, vv_error *err) {
    const struct file_options file_options = {
        .env = r->to, .compress_level = r->set->file_options.compress_level};
    if (catalog_write(&file_options, r->tables.at, r->tables.len, r->root.clock.lower_bound,
                      &r->root.catalog, err) < 0 ||
        save_lists(r, err) < 0 || root_save(r->to, &r->root, err) < 0 ||
        origin_end_update(r->to, &r->origin, r->settings, err) < 0)
        return vv_error_code(err);
    *time = r->root.flushed;
    return clean_up(r, err);
}

void replica_free(struct replica *r) {
    if (!r) return;
    /* First, since they may hold the replica's files. */
    table_list_free(&r->tables);
    vv_error ignored;
    if (r->previous) (void)region_set_close(r->previous, &ignored);
    if (r->untouched) r->untouched->ops->destroy(r->untouched);
    origin_free(&r->origin);
    VEC_FREE(&r->had_files);
    VEC_FREE(&r->files);
    rules_release(r->rules);
    erasures_release(r->erasures);
    free(r);
}
