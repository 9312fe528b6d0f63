/* Creates, clones, alters, truncates and drops tables. Each of these commits a new schema version.
 * That takes a commit time, as a batch does, and no batch commits until the catalog has it. Only a
 * local store's new clone goes to the log instead. */
#include "region/catalog/clone_record.h"
#include "region/catalog/manifest.h"
#include "region/catalog/schema.h"
#include "region/catalog_table.h"
#include "region/commit.h"
#include "region/layout.h"
#include "region/lock_checks.h"
#include "region/set_state.h"
#include "region/time_pins.h"

static bool is_made_by_log(const struct varve_table *t) {
    return t->parent && !t->set->options.sharing;
}

/* Returns the time of the change. */
static int64_t begin_locked(struct varve_table *t) {
    pthread_mutex_lock(&t->set->state_mu);
    t->altering_since = clock_tick(&t->set->clock);
    pthread_mutex_unlock(&t->set->state_mu);
    return clock_tick(&t->set->clock);
}

/* Publishes the version. With NULL, the table stays as it was. */
static void end_locked(struct varve_table *t, struct schema_version *version) {
    struct region_set *const set = t->set;
    pthread_mutex_lock(&set->state_mu);
    t->altering_since = 0;
    if (version) {
        t->schema_version = version;
        t->schema = version->schema;
        if (t->id == set->tables.len) {
            set->tables.at[set->tables.len++] = t;
            set->logged_clones += is_made_by_log(t);
        }
        set->has_schema_changes |= version->earlier != NULL;
        set->last_commit = VV_MAX(set->last_commit, version->since);
    }
    pthread_mutex_unlock(&set->state_mu);
}

static int save_locked(struct varve_table *t, const struct schema_version *version, vv_error *err) {
    struct region_set *const set = t->set;
    const struct wal_record record = {.type = RECORD_SCHEMA, .time = version->since};
    /* What survives a power cut must be a prefix of history, so earlier batches go first. */
    if ((version->since && set->wal && commit_log_locked(set, &record, err) < 0) ||
        commit_sync_log(set, err) < 0)
        return vv_error_code(err);
    const bool is_new = version == t->schema_version;
    const struct catalog_entry entry = {version, t->regions.at, is_new ? t->regions.len : 0, NULL,
                                        false};
    return catalog_enter(t, &entry, err);
}

static int log_clone_locked(const struct varve_table *t, vv_error *err) {
    struct buf body = {0};
    clone_record_put(&body, t);
    const struct wal_record record = {RECORD_CLONE, t->cloned, buf_slice(&body)};
    int status = buf_check(&body, err);
    /* After a failure the record may still be replayed, so its fork time must not be thinned
     * meanwhile. */
    if (status == 0 &&
        (commit_log_locked(t->set, &record, err) < 0 || commit_sync_log(t->set, err) < 0))
        status = t->set->has_stopped ? vv_error_code(err) : region_set_stop(t->set, err);
    buf_free(&body);
    return status;
}

static int commit_locked(struct varve_table *t, struct schema_version *version, vv_error *err) {
    const bool is_logged = version->fork.parent && is_made_by_log(t);
    const int status = is_logged ? log_clone_locked(t, err) : save_locked(t, version, err);
    end_locked(t, status == 0 ? version : NULL);
    vv_error cause;
    if (status == 0 && version->since &&
        commit_note_schema_locked(t->set, version->since, &cause) < 0)
        (void)region_set_stop(t->set, &cause);
    return status;
}

/* The caller holds naming_mu, and has made room in the set's list of tables. */
static int commit_new_table(struct varve_table *t, vv_error *err) {
    struct region_set *const set = t->set;
    pthread_mutex_lock(&set->commit_mu);
    /* Under the lock, since what no clone reads of a destroyed table may go at once. */
    int status =
        t->parent && table_is_destroyed(t->parent) ? table_check_exists(t->parent, err) : 0;
    if (status == 0 && t->schema_version->since != 0) t->schema_version->since = begin_locked(t);
    if (t->parent) t->cloned = t->schema_version->since;
    if (status == 0) status = commit_locked(t, t->schema_version, err);
    pthread_mutex_unlock(&set->commit_mu);
    return status;
}

static int note_birth(void *context, const struct run *run) {
    int64_t *const oldest = context;
    *oldest = VV_MIN(*oldest, sorted_file_summary(run->file)->earliest_birth);
    return 0;
}

static int64_t find_oldest_cell(const struct varve_table *t) {
    if (t->set->options.sharing || t->parent) return 0; /* Others have the files. */
    int64_t oldest = t->set->flushed;
    for (size_t i = 0; i < t->regions.len; i++)
        (void)region_visit_runs(t->regions.at[i], note_birth, &oldest);
    return oldest;
}

/* Takes the change's schema over. */
static int add_schema_version(struct varve_table *t, struct schema_change change, vv_error *err) {
    struct region_set *const set = t->set;
    const int64_t oldest_cell = find_oldest_cell(t);
    /* Now, while commits need not wait for it. */
    if (catalog_enter_logged_clones(set, err) < 0) {
        free(change.schema);
        return vv_error_code(err);
    }
    pthread_mutex_lock(&set->commit_mu);
    change.since = begin_locked(t);
    struct schema_version *const version = schema_version_new(t->schema_version, &change);
    if (version)
        version->oldest_cell = oldest_cell;
    else
        end_locked(t, NULL);
    const int status = version ? commit_locked(t, version, err) : vv_fail_memory(err);
    pthread_mutex_unlock(&set->commit_mu);
    if (status == 0) catalog_copy_schema_to_manifest(t);
    if (status < 0 && version) (void)schema_version_pop(version);
    return status;
}

static int alter(struct varve_table *t, struct schema_change change,
                 const struct varve_family *families, size_t count, const char *verb,
                 vv_error *err) {
    struct region_set *const set = t->set;
    if (schema_is_system(t->schema))
        return vv_fail(err, -EPERM, "cannot %s table '%s': it is the store's own", verb,
                       t->schema->name);
    pthread_mutex_lock(&set->layout_mu);
    int status = table_check_exists(t, err);
    if (status == 0 && count > 0)
        status = schema_alter(t->schema, families, count, &change.schema, &change.cleared, err);
    if (status == 0 && (change.schema || change.cleared))
        status = add_schema_version(t, change, err);
    pthread_mutex_unlock(&set->layout_mu);
    if (status < 0) return vv_wrap(err, "%s table '%s'", verb, t->schema->name);
    /* Without a flush, reads would have to pass over the memstores' dead cells. The change stands
     * even if the flush fails. */
    vv_error ignored;
    if (change.cleared) (void)region_set_flush(set, &ignored);
    workers_wake_compactor(&set->workers);
    return 0;
}

int region_set_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                     vv_error *err) {
    return alter(table, (struct schema_change){0}, families, count, "alter", err);
}

int region_set_truncate(struct varve_table *table, vv_error *err) {
    return alter(table, (struct schema_change){.cleared = EVERY_FAMILY}, NULL, 0, "truncate", err);
}

int region_set_drop(struct varve_table *table, vv_error *err) {
    const struct schema_change drop = {.cleared = EVERY_FAMILY, .is_drop = true};
    return alter(table, drop, NULL, 0, "drop", err);
}

/* It clears no family, since the table's cells stay alive for its clones. */
int region_set_destroy(struct varve_table *table, vv_error *err) {
    VV_ASSERT(schema_is_system(table->schema));
    pthread_mutex_lock(&table->set->layout_mu);
    int status = table_check_exists(table, err);
    if (status == 0)
        status = add_schema_version(table, (struct schema_change){.is_drop = true}, err);
    pthread_mutex_unlock(&table->set->layout_mu);
    return status < 0 ? vv_wrap(err, "destroy table '%s'", table->schema->name) : 0;
}

/* ---- Creating a table ---- */

typedef VEC(vv_slice) row_list;

static int list_boundaries(const vv_slice *rows, size_t count, row_list *out, vv_error *err) {
    if (count > VARVE_MAX_SPLITS)
        return vv_fail(err, -E2BIG, "a table is created with at most %d splits", VARVE_MAX_SPLITS);
    if (!VEC_PUSH(out, SLICE_EMPTY)) return vv_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].len == 0) return vv_fail(err, -EINVAL, "a row key cannot be empty");
        if (schema_check_key(rows[i], "row key", err) < 0) return vv_error_code(err);
        if (!VEC_PUSH(out, rows[i])) return vv_fail_memory(err);
    }
    VEC_SORT(out, slice_compare_at);
    return 0;
}

/* Stores the manifests now, since commits wait while the table is entered. */
static int make_regions(struct varve_table *t, const row_list *starts, vv_error *err) {
    struct env *const env = t->set->env;
    for (size_t i = 0; i < starts->len; i++) {
        const vv_slice end = i + 1 < starts->len ? starts->at[i + 1] : SLICE_EMPTY;
        if (!slice_before_end(starts->at[i], end)) continue;
        struct region *const r =
            region_new(object_new_id(env), t->id, t->schema->family_count, starts->at[i], end);
        if (!r) return vv_fail_memory(err);
        r->has_chosen_start = i > 0;
        r->is_saved = true;
        r->is_remote = t->set->options.sharing != NULL;
        if (layout_append(t, r, err) < 0 || manifest_save(env, r, t->schema_version, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

/* Makes room in the list of tables. Commits read it under one lock and scans under another, so both
 * are needed to move it. */
static int make_room(struct region_set *set, vv_error *err) {
    pthread_mutex_lock(&set->commit_mu);
    pthread_mutex_lock(&set->state_mu);
    const bool has_room = VEC_RESERVE(&set->tables, set->tables.len + 1);
    pthread_mutex_unlock(&set->state_mu);
    pthread_mutex_unlock(&set->commit_mu);
    return has_room ? 0 : vv_fail_memory(err);
}

static int check_name_is_free(struct region_set *set, const char *name, vv_error *err) {
    return region_set_find_table(set, name) ? vv_fail(err, -EEXIST, "the name is taken") : 0;
}

static int enter_in_catalog(struct varve_table *t, const row_list *starts, vv_error *err) {
    struct region_set *const set = t->set;
    pthread_mutex_lock(&set->layout_mu);
    int status = catalog_enter_logged_clones(set, err);
    if (status == 0 && region_set_table(set, t->id)) /* A cluster's refresh has added one. */
        status = vv_fail(err, -EAGAIN, "another table was made meanwhile; try again");
    if (status == 0) status = make_regions(t, starts, err);
    if (status == 0) status = commit_new_table(t, err);
    if (status == 0 && t->schema_version->since != 0) catalog_copy_schema_to_manifest(t);
    for (size_t i = 0; status < 0 && !set->has_stopped && i < t->regions.len; i++)
        object_remove(set->env, OBJECT_MANIFEST, t->regions.at[i]->id);
    pthread_mutex_unlock(&set->layout_mu);
    return status;
}

/* It takes no layout_mu, and so waits for no flush. */
static int enter_in_log(struct varve_table *t, vv_error *err) {
    struct region *const r = region_new(object_new_id(t->set->env), t->id, t->schema->family_count,
                                        SLICE_EMPTY, SLICE_EMPTY);
    if (!r) return vv_fail_memory(err);
    return layout_append(t, r, err) < 0 ? vv_error_code(err) : commit_new_table(t, err);
}

/* Takes the schema versions over, which may be NULL for lack of memory. */
static int add_table(struct region_set *set, struct schema_version *versions,
                     const row_list *starts, struct varve_table **out, vv_error *err) {
    pthread_mutex_lock(&set->naming_mu);
    int status = make_room(set, err);
    pthread_mutex_lock(&set->state_mu);
    struct varve_table *const t = set_new_table(set, (uint32_t)set->tables.len, versions);
    pthread_mutex_unlock(&set->state_mu);
    if (!t) status = vv_fail_memory(err);
    if (status == 0) status = check_name_is_free(set, t->schema->name, err);
    if (status == 0) status = locks_check_new_table(set, t->schema, err);
    if (status == 0) status = region_set_check_running(set, err);
    if (status == 0)
        status = is_made_by_log(t) ? enter_in_log(t, err) : enter_in_catalog(t, starts, err);
    pthread_mutex_unlock(&set->naming_mu);
    if (status == 0)
        *out = t;
    else
        table_free(t);
    return status;
}

static int create(struct region_set *set, const struct varve_schema *wanted, const row_list *starts,
                  struct varve_table **out, vv_error *err) {
    struct schema_change first = {0};
    if (schema_new(wanted, &first.schema, err) < 0) return vv_error_code(err);
    /* System tables count as having always been there. */
    if (!schema_is_system(wanted)) first.since = clock_tick(&set->clock);
    if (add_table(set, schema_version_new(NULL, &first), starts, out, err) == 0) return 0;
    return vv_wrap(err, "create table '%s'", wanted->name);
}

int region_set_create_table(struct region_set *set, const struct varve_schema *schema,
                            const vv_slice *splits, size_t split_count, struct varve_table **out,
                            vv_error *err) {
    row_list starts = {0};
    int status = list_boundaries(splits, split_count, &starts, err);
    if (status == 0) status = create(set, schema, &starts, out, err);
    VEC_FREE(&starts);
    workers_wake_compactor(&set->workers);
    return status;
}

int region_set_ensure_table(struct region_set *set, const struct varve_schema *schema,
                            struct varve_table **out, vv_error *err) {
    struct varve_table *found = schema->name ? region_set_find_table(set, schema->name) : NULL;
    if (!found && region_set_create_table(set, schema, NULL, 0, &found, err) < 0) {
        /* Another thread may have been first. */
        if (err->code == -EEXIST) found = region_set_find_table(set, schema->name);
        if (!found) return vv_error_code(err);
    }
    *out = found;
    return 0;
}

/* ---- Cloning a table ---- */

/* A read of that time fails where it would need a lost cell. A clone's present would not. */
static int check_no_loss(const struct varve_table *t, int64_t as_of, vv_error *err) {
    if (!loss_records_cover(&t->set->loss_records, table_shown_at(t, as_of)->id, as_of)) return 0;
    return vv_fail(err, -EBADMSG, "some of what it had at that time was lost to damage");
}

static int check_parent(const struct varve_table *parent, int64_t as_of, vv_error *err) {
    const struct schema_version *const then = schema_version_at(parent->schema_version, as_of);
    if (as_of < parent->set->created)
        return vv_fail(err, -ERANGE, "that time is before the store was made");
    if (!then || then->is_drop) return vv_fail(err, -ENOENT, "it did not exist at that time");
    if (parent->schema->no_history)
        return vv_fail(err, -EINVAL, "it keeps no history, which is what a clone reads");
    if (parent->depth < VARVE_MAX_CLONE_DEPTH) return 0;
    return vv_fail(err, -EMLINK, "a clone has at most %d ancestors", VARVE_MAX_CLONE_DEPTH);
}

/* A cluster's master holds the catalog lock already, which region_set_add_feature would take. */
static int allow_clones(struct region_set *set, vv_error *err) {
    return set->options.sharing ? root_add_feature(set->env, FEATURE_CLONES, err)
                                : region_set_add_feature(set, FEATURE_CLONES, err);
}

static int clone_pinned(struct varve_table *parent, const char *name, int64_t as_of,
                        struct varve_table **out, vv_error *err) {
    struct region_set *const set = parent->set;
    struct schema_version *versions = NULL;
    if (schema_versions_fork(parent->schema_version, name, (struct fork){parent->id, as_of},
                             clock_tick(&set->clock), &versions, err) < 0)
        return vv_error_code(err);
    /* A call that is refused should leave the store's format as it was. */
    if (check_name_is_free(set, name, err) < 0 || allow_clones(set, err) < 0) {
        schema_versions_free(versions);
        return vv_error_code(err);
    }
    vv_slice first_row = SLICE_EMPTY;
    struct varve_table *t = NULL;
    if (add_table(set, versions, &(row_list){.at = &first_row, .len = 1}, &t, err) != 0)
        return vv_error_code(err);
    if (set->wal) workers_notice(set);
    if (t->id % MANY_LOGGED_CLONES == 0) workers_wake_compactor(&set->workers);
    *out = t;
    return 0;
}

int region_set_clone(struct varve_table *parent, const char *name, int64_t as_of,
                     struct varve_table **out, vv_error *err) {
    struct region_set *const set = parent->set;
    /* The pin keeps the time from being thinned until the clone is there to keep it. */
    struct time_pin pin = {0};
    list_init(&pin.link);
    pthread_mutex_lock(&set->state_mu);
    pin.time = as_of == VARVE_PRESENT ? region_set_now(set) : as_of;
    int status = retention_pin_locked(set, parent, &pin, err);
    pthread_mutex_unlock(&set->state_mu);
    if (status < 0 || region_set_settle(set, pin.time, err) < 0 ||
        check_parent(parent, pin.time, err) < 0 || check_no_loss(parent, pin.time, err) < 0 ||
        clone_pinned(parent, name, pin.time, out, err) < 0)
        status = vv_wrap(err, "clone table '%s' as '%s'", parent->schema->name, name ? name : "");
    retention_unpin(set, &pin);
    return status;
}
