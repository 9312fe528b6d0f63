/* Brings a shared set's tables, regions and retention rules up to date with what other processes
 * have stored. */
#include <inttypes.h>

#include "region/catalog/manifest.h"
#include "region/catalog_table.h"
#include "region/fork_times.h"
#include "region/layout.h"
#include "region/scan.h"
#include "region/set_state.h"
#include "region/time_pins.h"

enum {
    ATTEMPTS = 5 /* Another process may merge the catalog's files, and remove them, meanwhile. */
};

struct listed_region {
    uint64_t id;
    vv_slice from_row;
};

struct refresh {
    struct region_set *set;
    bool has_owners;
    ownership_list owners;
    struct manifest_loader manifests;
    bool has_adopted;
    vv_error unloadable;

    uint32_t table; /* The one at hand, or 0, */
    struct buf schema_versions;
    VEC(struct listed_region) listed; /* and its regions. */
    struct arena rows;
};

/* ---- Retention rules and erasures, which are stored once for the whole cluster ---- */

/* Takes the rules over. */
static int follow_rules(struct region_set *set, struct rules *rules, vv_error *err) {
    /* Reads of the present are as of the last commit, which must be readable. */
    for (size_t i = 0; i < rules->list.len; i++)
        shared_advance(set, rules->list.at[i].readable.horizon);
    struct rules *both[] = {rules, rules_copy(rules)};
    pthread_mutex_lock(&set->state_mu);
    /* Open scans need their cells until they end, so compactions keep the pinned times. But those
     * times are not made readable again, since a region that arrives from another node may have
     * lost them. */
    const bool has_memory =
        both[1] && retention_keep_pinned_locked(set, both[1], set->stored_rules);
    if (has_memory) {
        struct rules *const old[] = {set->rules, set->stored_rules};
        set->rules = both[0];
        set->stored_rules = both[1];
        memcpy(both, old, sizeof both);
    }
    pthread_mutex_unlock(&set->state_mu);
    rules_release(both[0]);
    rules_release(both[1]);
    return has_memory ? 0 : vv_fail_memory(err);
}

static int follow_erasures(struct region_set *set, vv_error *err) {
    struct erasures *next = NULL;
    if (erasures_load(set->env, &next, err) < 0) return vv_error_code(err);
    retention_set_erasures(set, next);
    return 0;
}

/* Loads the rules and the erasures, if they have changed. The caller holds refresh_mu. */
static int shared_refresh_rules_locked(struct region_set *set, bool in_any_case, vv_error *err) {
    const uint64_t fingerprint = object_fingerprint_of(set->env, OBJECT_RULES, RULES_MAIN);
    const bool is_same = fingerprint != 0 && fingerprint == set->shared.rules_fingerprint;
    /* A node reloads unchanged rules too, to stop keeping the times whose pins have gone. */
    if (in_any_case || !is_same || set->options.sharing->node) {
        struct rules *rules = NULL;
        if (rules_load(set->env, &rules, err) < 0 || follow_rules(set, rules, err) < 0)
            return vv_error_code(err);
        /* Open scans may have times that the ancestors' next manifests have lost. */
        if (!is_same) shared_forget_ancestors(set);
        set->shared.rules_fingerprint = fingerprint;
    }
    return follow_erasures(set, err);
}

int shared_save_rules(struct region_set *set, struct rules *next, vv_error *err) {
    const int status = rules_save(set->env, next, err);
    rules_release(next);
    return status < 0 ? status : shared_refresh(set, REFRESH_RULES, err);
}

int shared_save_thinned(struct region_set *set, struct rules *next, const time_list *pinned,
                        vv_error *err) {
    struct rules *const old = retention_hold_rules(set);
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < pinned->len; i++)
        has_memory = rules_keep_time(next, old, pinned->at[i]);
    rules_sort_times(next);
    /* A pinned time of a dropped clone needs its fork time too. */
    pthread_mutex_lock(&set->state_mu);
    has_memory = has_memory && fork_times_keep_locked(set, next, old) &&
                 fork_times_restore_locked(set, next);
    pthread_mutex_unlock(&set->state_mu);
    const bool differs = has_memory && !rules_have_same_times(next, old);
    rules_release(old);
    if (differs) return shared_save_rules(set, next, err) < 0 ? vv_error_code(err) : 1;
    rules_release(next);
    return has_memory ? 0 : vv_fail_memory(err);
}

int shared_save_clock(struct region_set *set, vv_error *err) {
    struct root root = {0};
    if (root_load(set->env, &root, err) < 0) return vv_error_code(err);
    (void)clock_tick(&set->clock);
    root.clock = clock_save(&set->clock);
    return root_save(set->env, &root, err);
}

/* ---- The catalog's own region ---- */

static int load_catalog(struct refresh *f, vv_error *err) {
    struct region_set *const set = f->set;
    struct region *r = NULL;
    if (manifest_load(&f->manifests, set->catalog_region, &r, NULL, err) < 0)
        return vv_error_code(err);
    clock_raise(&set->clock, r->through);
    region_list one = {0};
    if (!VEC_PUSH(&one, r)) {
        region_release(r);
        return vv_fail_memory(err);
    }
    layout_exchange(set->tables.at[CATALOG_TABLE], &one);
    return 0;
}

/* Gives the fingerprint of the catalog's manifest. If that is gone, a repair or a copy has written
 * a new catalog, which the root names. */
static int find_catalog(struct region_set *set, uint64_t *fingerprint, vv_error *err) {
    *fingerprint = object_fingerprint_of(set->env, OBJECT_MANIFEST, set->catalog_region);
    if (*fingerprint != 0) return 0;
    struct root root = {0};
    if (root_load(set->env, &root, err) < 0) return vv_error_code(err);
    if (root.catalog != 0) set->catalog_region = root.catalog;
    clock_raise(&set->clock, root.clock.lower_bound);
    shared_advance(set, root.flushed);
    *fingerprint = object_fingerprint_of(set->env, OBJECT_MANIFEST, set->catalog_region);
    return 0;
}

/* ---- Schema versions ---- */

/* Appends the newer versions to the table's list. It cannot be replaced, since readers point into
 * it. */
static int follow_schema_versions(struct varve_table *t, const struct schema_version *latest,
                                  vv_error *err) {
    while (t->schema_version->since < latest->since) {
        const struct schema_version *next = latest;
        while (next->earlier && next->earlier->since > t->schema_version->since)
            next = next->earlier;
        struct schema_version *version = NULL;
        if (schema_version_repeat(t->schema_version, next, next->since, &version, err) < 0)
            return vv_error_code(err);
        pthread_mutex_lock(&t->set->commit_mu);
        pthread_mutex_lock(&t->set->state_mu);
        t->schema_version = version;
        t->schema = version->schema;
        t->set->has_schema_changes = true;
        pthread_mutex_unlock(&t->set->state_mu);
        pthread_mutex_unlock(&t->set->commit_mu);
    }
    return 0;
}

/* ---- Regions ---- */

struct ownership ownership_among(const ownership_list *owners, uint64_t region) {
    const struct ownership *const found =
        owners->len ? bsearch(&region, owners->at, owners->len, sizeof *found, object_compare_ids)
                    : NULL;
    return found ? *found : (struct ownership){.region = region};
}

/* Leaves *out NULL if damage stands in the way, which must not cost the set its other regions. */
static int adopt(struct refresh *f, const struct varve_table *t, const struct ownership *record,
                 struct region **out, vv_error *err) {
    if (manifest_load(&f->manifests, record->region, out, NULL, err) < 0) {
        f->unloadable = *err;
        return err->code == -EBADMSG ? 0 : vv_error_code(err);
    }
    if ((*out)->table != t->id || (*out)->family_count > t->schema->family_count) {
        region_release(*out);
        *out = NULL;
        vv_error_set(&f->unloadable, -EBADMSG, "region %016" PRIx64 " does not fit its table",
                     record->region);
        return 0;
    }
    clock_raise(&f->set->clock, record->lower_bound);
    shared_advance(f->set, VV_MAX((*out)->through, record->last_commit));
    /* Its last owner may have dropped cells by rules that this set has yet to hear of. */
    if (!f->has_adopted && shared_refresh_rules_locked(f->set, true, err) < 0) {
        region_release(*out);
        return vv_error_code(err);
    }
    f->has_adopted = true;
    return 0;
}

static int resolve(struct refresh *f, struct varve_table *t, size_t index, struct region **out,
                   vv_error *err) {
    const struct sharing *const sharing = f->set->options.sharing;
    const struct listed_region *const listed = &f->listed.at[index];
    struct region *had = t->regions.len ? table_region_of(t, listed->from_row) : NULL;
    if (had && had->id != listed->id) had = NULL;
    const struct ownership record = ownership_among(&f->owners, listed->id);
    const bool is_ours = record.node ? record.node == sharing->node : sharing->owns_unassigned;
    *out = NULL;
    if (had && (!had->is_remote || !f->has_owners || (had->owner == record.node && !is_ours)))
        *out = region_hold(had);
    else if (is_ours && f->has_owners && adopt(f, t, &record, out, err) < 0)
        return vv_error_code(err);
    const vv_slice end = index + 1 < f->listed.len ? listed[1].from_row : SLICE_EMPTY;
    if (*out) return 0;
    *out = shared_new_remote(listed->id, t->id, listed->from_row, end, record.node);
    if (*out) (*out)->is_unloadable = is_ours && f->has_owners;
    return *out ? 0 : vv_fail_memory(err);
}

/* Only its owner splits or merges a region. So if one of the set's own has gone from the catalog,
 * another node has taken it over. */
static bool has_lost_any(const struct varve_table *t, const region_list *next) {
    const struct varve_table after = {.regions = *next};
    for (size_t i = 0; i < t->regions.len; i++)
        if (!t->regions.at[i]->is_remote &&
            table_region_of(&after, t->regions.at[i]->from_row) != t->regions.at[i])
            return true;
    return false;
}

/* Only the node that had all of a destroyed table's regions removes them. */
static int follow_release(struct varve_table *t, vv_error *err) {
    if (t->is_released) return 0;
    if (t->regions.len == 0) return table_set_released(t) ? 0 : vv_fail_memory(err);
    layout_release(t);
    return 0;
}

static int follow_regions(struct refresh *f, struct varve_table *t, vv_error *err) {
    if (f->listed.len == 0 && table_is_destroyed(t)) return follow_release(t, err);
    if (f->listed.len == 0 || f->listed.at[0].from_row.len > 0)
        return vv_fail(err, -EBADMSG, "table '%s' lacks a region", t->schema->name);
    region_list next = {0};
    int status = VEC_RESERVE(&next, f->listed.len) ? 0 : vv_fail_memory(err);
    while (status == 0 && next.len < f->listed.len)
        if ((status = resolve(f, t, next.len, &next.at[next.len], err)) == 0) next.len++;
    if (status == 0 && has_lost_any(t, &next)) {
        vv_error_set(err, -ENOLCK, "another process has taken over regions of table '%s'",
                     t->schema->name);
        status = region_set_stop(f->set, err);
    }
    if (status == 0) layout_exchange(t, &next);
    for (size_t i = 0; i < next.len; i++) region_release(next.at[i]);
    VEC_FREE(&next);
    return status;
}

/* ---- Tables ---- */

/* Takes the schema versions over. */
static int add_table(struct refresh *f, struct schema_version *latest, vv_error *err) {
    struct region_set *const set = f->set;
    struct varve_table *const t = set_new_table(set, f->table, latest);
    if (!t) return vv_fail_memory(err);
    int status = follow_regions(f, t, err);
    pthread_mutex_lock(&set->commit_mu);
    pthread_mutex_lock(&set->state_mu);
    if (status == 0 && !VEC_PUSH(&set->tables, t)) status = vv_fail_memory(err);
    if (status == 0) set->has_schema_changes |= t->schema_version->earlier != NULL;
    pthread_mutex_unlock(&set->state_mu);
    pthread_mutex_unlock(&set->commit_mu);
    if (status < 0) table_free(t);
    return status;
}

static int finish_table(struct refresh *f, vv_error *err) {
    if (f->table == CATALOG_TABLE) return 0;
    struct schema_version *latest = NULL;
    if (buf_check(&f->schema_versions, err) < 0 ||
        schema_versions_get(buf_slice(&f->schema_versions), &latest, err) < 0)
        return vv_error_code(err);
    const int64_t since = latest->since;
    struct varve_table *const t = region_set_table(f->set, f->table);
    const bool is_altered = t && t->schema_version->since < since;
    int status = t ? follow_schema_versions(t, latest, err) : add_table(f, latest, err);
    if (t) schema_versions_free(latest);
    if (status == 0 && t) status = follow_regions(f, t, err);
    if (status == 0 && is_altered) catalog_copy_schema_to_manifest(t);
    if (status == 0) shared_advance(f->set, since);
    return status;
}

static int take_row(struct refresh *f, const struct varve_cell *found, vv_error *err) {
    const struct cell cell = {.kind = CELL_VALUE, .row = found->column.row};
    uint32_t table = 0;
    if (catalog_is_schema(&cell, &table) && table == f->table + 1) {
        if (finish_table(f, err) < 0) return vv_error_code(err);
        f->table = table;
        f->listed.len = 0;
        buf_set(&f->schema_versions, found->value);
        return 0;
    }
    if (!catalog_is_region(&cell, &table) || table != f->table ||
        found->value.len != sizeof(uint64_t))
        return vv_fail(err, -EBADMSG, "the rows of table %u are malformed or incomplete", table);
    uint8_t *space = arena_alloc(&f->rows, found->column.qualifier.len + 1);
    if (!space) return vv_fail_memory(err);
    const struct listed_region listed = {load_u64(found->value.ptr),
                                         slice_copy_to(&space, found->column.qualifier)};
    return VEC_PUSH(&f->listed, listed) ? 0 : vv_fail_memory(err);
}

static int follow_catalog(struct refresh *f, vv_error *err) {
    struct region_scan *scan = NULL;
    struct varve_cell cell;
    int status =
        region_scan_open(f->set->tables.at[CATALOG_TABLE], &(struct varve_query){0}, &scan, err);
    while (status == 0 && (status = region_scan_next(scan, &cell, err)) > 0)
        status = take_row(f, &cell, err);
    region_scan_close(scan);
    return status < 0 ? status : finish_table(f, err);
}

/* A client's reads must come after all that any region's earlier owners did. */
static void take_in_times(const struct refresh *f) {
    int64_t last_commit = 0;
    for (size_t i = 0; i < f->owners.len; i++) {
        last_commit = VV_MAX(last_commit, f->owners.at[i].last_commit);
        clock_raise(&f->set->clock, f->owners.at[i].lower_bound);
    }
    shared_advance(f->set, last_commit);
}

/* The owners are read before the catalog, so that a region which was split meanwhile is no longer
 * listed. */
static int refresh(struct refresh *f, vv_error *err) {
    struct region_set *const set = f->set;
    const struct sharing *const sharing = set->options.sharing;
    uint64_t fingerprint = 0;
    if ((f->has_owners && sharing->read_owners(sharing->context, &f->owners, err) < 0) ||
        find_catalog(set, &fingerprint, err) < 0)
        return vv_error_code(err);
    if (!sharing->node) take_in_times(f);
    const bool is_same = fingerprint != 0 && fingerprint == set->shared.catalog_fingerprint;
    if (is_same && !f->has_owners) return 0;
    set->shared.catalog_fingerprint = 0;
    int status = is_same ? 0 : load_catalog(f, err);
    /* A new clone needs manifests from after the flush that came with it. */
    if (!is_same) shared_forget_ancestors(set);
    if (status == 0) status = follow_catalog(f, err);
    if (status < 0) return vv_wrap(err, "load the catalog");
    set->shared.catalog_fingerprint = fingerprint;
    if (f->has_owners) set->shared.unloadable = f->unloadable;
    return 0;
}

static int try_refreshing(struct region_set *set, bool with_owners, vv_error *err) {
    struct refresh f = {
        .set = set, .has_owners = with_owners, .manifests.file_options = &set->file_options};
    pthread_mutex_lock(&set->layout_mu);
    const int status = refresh(&f, err);
    pthread_mutex_unlock(&set->layout_mu);
    if (f.has_adopted) workers_wake_compactor(&set->workers);
    manifest_loader_free(&f.manifests);
    VEC_FREE(&f.owners);
    VEC_FREE(&f.listed);
    buf_free(&f.schema_versions);
    arena_free(&f.rows);
    return status;
}

int shared_refresh(struct region_set *set, unsigned parts, vv_error *err) {
    pthread_mutex_lock(&set->shared.refresh_mu);
    int status = parts & REFRESH_RULES ? shared_refresh_rules_locked(set, false, err) : 0;
    for (int i = 0; status == 0 && parts & (REFRESH_TABLES | REFRESH_REGIONS); i++) {
        status = try_refreshing(set, parts & REFRESH_REGIONS, err);
        if (status != -EBADMSG || i == ATTEMPTS) break;
        status = 0;
    }
    pthread_mutex_unlock(&set->shared.refresh_mu);
    return status;
}

uint64_t shared_catalog_region(struct region_set *set) {
    pthread_mutex_lock(&set->shared.refresh_mu);
    const uint64_t id = set->catalog_region;
    pthread_mutex_unlock(&set->shared.refresh_mu);
    return id;
}

int shared_check_loaded(struct region_set *set, vv_error *err) {
    pthread_mutex_lock(&set->shared.refresh_mu);
    const int status = set->shared.unloadable.code ? vv_fail_as(err, &set->shared.unloadable) : 0;
    pthread_mutex_unlock(&set->shared.refresh_mu);
    return status;
}
