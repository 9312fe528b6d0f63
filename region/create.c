/* Adding a table to a set. */
#include "region/catalog/manifest.h"
#include "region/catalog/schema.h"
#include "region/layout.h"
#include "region/schema_change.h"
#include "region/set_state.h"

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
        r->is_foreign = t->set->options.sharing != NULL;
        if (layout_append(t, r, err) < 0 || manifest_save(env, r, t->schema_version, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

/* Commits and readers both index the tables, each under its own lock. */
static int make_room(struct region_set *set, vv_error *err) {
    pthread_mutex_lock(&set->commit_mu);
    pthread_mutex_lock(&set->state_mu);
    const bool has_room = VEC_RESERVE(&set->tables, set->tables.len + 1);
    pthread_mutex_unlock(&set->state_mu);
    pthread_mutex_unlock(&set->commit_mu);
    return has_room ? 0 : vv_fail_memory(err);
}

static int enter(struct varve_table *t, const row_list *starts, vv_error *err) {
    struct region_set *const set = t->set;
    if (region_set_find_table(set, t->schema->name))
        return vv_fail(err, -EEXIST, "the name is taken");
    if (set_check_running(set, err) == 0 && make_room(set, err) == 0 &&
        make_regions(t, starts, err) == 0 && alter_enter_table(t, err) == 0)
        return 0;
    for (size_t i = 0; !set->has_stopped && i < t->regions.len; i++)
        object_remove(set->env, OBJECT_MANIFEST, t->regions.at[i]->id);
    return vv_error_code(err);
}

static int create_locked(struct region_set *set, const struct varve_schema *wanted,
                         const row_list *starts, struct varve_table **out, vv_error *err) {
    struct amendment first = {0};
    if (schema_new(wanted, &first.schema, err) < 0) return vv_error_code(err);
    /* The store's own tables count as having always been there. */
    if (!schema_is_system(wanted)) first.since = clock_tick(&set->clock);
    struct varve_table *const t =
        table_new(set, (uint32_t)set->tables.len, schema_version_new(NULL, &first));
    if (!t) return vv_fail_memory(err);
    if (enter(t, starts, err) < 0) {
        table_free(t);
        return vv_wrap(err, "create table '%s'", wanted->name);
    }
    *out = t;
    return 0;
}

int region_set_create_table(struct region_set *set, const struct varve_schema *schema,
                            const vv_slice *splits, size_t split_count, struct varve_table **out,
                            vv_error *err) {
    row_list starts = {0};
    int status = list_boundaries(splits, split_count, &starts, err);
    pthread_mutex_lock(&set->layout_mu);
    if (status == 0) status = create_locked(set, schema, &starts, out, err);
    pthread_mutex_unlock(&set->layout_mu);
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
