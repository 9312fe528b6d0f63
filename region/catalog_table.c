#include "region/catalog_table.h"

#include <inttypes.h>

#include "base/log.h"
#include "region/catalog/manifest.h"
#include "region/catalog/schema.h"
#include "region/cell/mutation.h"
#include "region/commit.h"
#include "region/layout.h"
#include "region/maintenance.h"
#include "region/scan.h"
#include "region/set_state.h"

/* A row is a table's id, then nothing for its schema, or this mark for its regions. So a scan meets
 * each schema and then its regions, in order. */
enum {
    REGION_MARK = 'r'
};

static const struct varve_family catalog_family = {
    .name = "info", .versions = 1, .version_unit = VARVE_UNIT_NS, .block_bytes = 16 << 10};
static const struct varve_schema catalog_schema = {"varve.catalog", &catalog_family, 1, false};

struct loading {
    struct region_set *set;
    struct manifest_loader manifests;
    object_ids region_ids;
};

static int catalog_schema_version(struct schema_version **out, vv_error *err) {
    struct schema_change first = {0};
    if (schema_new(&catalog_schema, &first.schema, err) < 0) return vv_error_code(err);
    *out = schema_version_new(NULL, &first);
    return *out ? 0 : vv_fail_memory(err);
}

static struct varve_table *last_table(const struct loading *l) {
    return l->set->tables.at[l->set->tables.len - 1];
}

static int add_table(struct loading *l, struct schema_version *latest, vv_error *err) {
    /* A repair may have found the log without the record of it. */
    l->set->last_commit = VV_MAX(l->set->last_commit, latest->since);
    clock_raise(&l->set->clock, latest->since);
    l->set->has_schema_changes |= latest->earlier != NULL;
    struct varve_table *t = set_new_table(l->set, (uint32_t)l->set->tables.len, latest);
    if (!t || !VEC_PUSH(&l->set->tables, t)) {
        table_free(t);
        return vv_fail_memory(err);
    }
    if (!t->fork.parent || (t->parent && t->depth <= VARVE_MAX_CLONE_DEPTH)) return 0;
    return vv_fail(err, -EBADMSG, "clone '%s' has no valid parent", t->schema->name);
}

static bool is_covered(const struct varve_table *t) {
    return t->regions.len > 0 && t->regions.at[t->regions.len - 1]->end_row.len == 0;
}

/* Call it after a table's last row. */
static int end_table(struct varve_table *t, vv_error *err) {
    if (t->regions.len == 0 && table_is_destroyed(t) && !table_set_released(t))
        return vv_fail_memory(err);
    return is_covered(t) ? 0 : vv_fail(err, -EBADMSG, "table '%s' lacks a region", t->schema->name);
}

static bool continues(const struct varve_table *t, const struct region *r) {
    const vv_slice start =
        t->regions.len ? t->regions.at[t->regions.len - 1]->end_row : SLICE_EMPTY;
    return r->table == t->id && r->family_count <= t->schema->family_count && !is_covered(t) &&
           slice_equal(r->from_row, start) && slice_before_end(r->from_row, r->end_row);
}

static int add_region(struct loading *l, uint64_t id, vv_error *err) {
    struct region *r = NULL;
    if (!VEC_PUSH(&l->region_ids, id)) return vv_fail_memory(err);
    if (manifest_load(&l->manifests, id, &r, NULL, err) < 0) return vv_error_code(err);
    clock_raise(&l->set->clock, r->through);
    if (continues(last_table(l), r)) return layout_append(last_table(l), r, err);
    region_release(r);
    return vv_fail(err, -EBADMSG, "region %016" PRIx64 " does not fit its table", id);
}

static int load_cell(struct loading *l, const struct varve_cell *cell, vv_error *err) {
    struct cursor row = cursor_over(cell->column.row);
    struct cursor value = cursor_over(cell->value);
    const uint32_t table = cursor_u32(&row);
    if (cursor_done(&row) && table == l->set->tables.len) {
        struct schema_version *latest = NULL;
        if (end_table(last_table(l), err) < 0 || schema_versions_get(cell->value, &latest, err) < 0)
            return vv_error_code(err);
        return add_table(l, latest, err);
    }
    const uint64_t id = cursor_u64(&value);
    if (cursor_u8(&row) == REGION_MARK && table == last_table(l)->id && cursor_done(&value))
        return add_region(l, id, err);
    return vv_fail(err, -EBADMSG, "the rows of table %u are malformed or incomplete", table);
}

static int load_rows(struct loading *l, vv_error *err) {
    struct region_scan *scan = NULL;
    struct varve_cell cell;
    int status = region_scan_open(last_table(l), &(struct varve_query){0}, &scan, err);
    while (status == 0 && (status = region_scan_next(scan, &cell, err)) > 0)
        status = load_cell(l, &cell, err);
    region_scan_close(scan);
    return status < 0 ? status : end_table(last_table(l), err);
}

static bool is_listed_file(void *context, uint64_t id) {
    const struct loading *l = context;
    return manifest_loader_find_file(&l->manifests, id) != NULL;
}

static int add_catalog(struct loading *l, vv_error *err) {
    struct schema_version *schema_version = NULL;
    if (catalog_schema_version(&schema_version, err) < 0 || add_table(l, schema_version, err) < 0)
        return vv_error_code(err);
    last_table(l)->is_reserved = true;
    return 0;
}

static int load(struct loading *l, vv_error *err) {
    if (add_catalog(l, err) < 0 || add_region(l, l->set->catalog_region, err) < 0 ||
        load_rows(l, err) < 0)
        return vv_error_code(err);
    VEC_SORT(&l->region_ids, object_compare_ids);
    if (object_sweep(l->set->env, OBJECT_MANIFEST, object_ids_have, &l->region_ids, err) < 0)
        return vv_error_code(err);
    return object_sweep(l->set->env, OBJECT_SORTED, is_listed_file, l, err);
}

int catalog_load(struct region_set *set, vv_error *err) {
    struct loading l = {.set = set, .manifests.file_options = &set->file_options};
    if (set->options.sharing)
        return add_catalog(&l, err) < 0 ? vv_error_code(err)
                                        : shared_refresh(set, REFRESH_ALL, err);
    const int status = load(&l, err);
    manifest_loader_free(&l.manifests);
    VEC_FREE(&l.region_ids);
    return status < 0 ? vv_wrap(err, "load the catalog") : 0;
}

struct entry {
    struct env *env;
    struct arena arena;
    struct memstore *cells;
    int64_t time;
    struct buf row;
    struct buf value;
};

/* A region's first row is the qualifier, since with a prefix it could be too long for a row. */
static int add_cell(struct entry *e, enum cell_kind kind, vv_slice qualifier, vv_error *err) {
    if (buf_check(&e->row, err) < 0 || buf_check(&e->value, err) < 0) return vv_error_code(err);
    const struct mutation m = {kind,
                               CATALOG_TABLE,
                               {buf_slice(&e->row), 0, qualifier},
                               kind == CELL_VALUE ? VARVE_AUTO_VERSION : 0,
                               buf_slice(&e->value)};
    const struct cell cell = mutation_cell(&m, &catalog_family, e->time);
    const struct gc_rules gc_rules = gc_rules_first(&catalog_family);
    const int status = memstore_add(e->cells, &cell, &gc_rules, err);
    buf_clear(&e->value);
    return status;
}

static int add_entry(struct entry *e, const struct varve_table *t,
                     const struct catalog_entry *change, vv_error *err) {
    buf_clear(&e->row);
    buf_put_u32(&e->row, t->id);
    if (change->schema_version) {
        schema_versions_put(&e->value, change->schema_version);
        if (add_cell(e, CELL_VALUE, SLICE_EMPTY, err) < 0) return vv_error_code(err);
    }
    buf_put_u8(&e->row, REGION_MARK);
    if (change->has_no_regions) return add_cell(e, CELL_DELETE_RANGE, SLICE_EMPTY, err);
    for (size_t i = 0; i < change->count; i++) {
        const struct region *const r = change->regions[i];
        buf_put_u64(&e->value, r->id);
        if (add_cell(e, CELL_VALUE, r->from_row, err) < 0 ||
            (!r->is_saved && manifest_save(e->env, r, t->schema_version, err) < 0))
            return vv_error_code(err);
    }
    return change->gone ? add_cell(e, CELL_DELETE_COLUMN, change->gone->from_row, err) : 0;
}

static int add_whole_table(struct entry *e, const struct varve_table *t, vv_error *err) {
    const struct catalog_entry whole = {t->schema_version, t->regions.at, t->regions.len, NULL,
                                        t->is_released};
    return add_entry(e, t, &whole, err);
}

static int entry_init(struct entry *e, struct env *env, int64_t time, vv_error *err) {
    *e = (struct entry){.env = env, .time = time};
    e->cells = memstore_new(&e->arena);
    return e->cells ? 0 : vv_fail_memory(err);
}

static void entry_free(struct entry *e) {
    buf_free(&e->row);
    buf_free(&e->value);
    arena_free(&e->arena);
}

static int commit_entry(struct region_set *set, const struct entry *e, vv_error *err) {
    struct varve_table *const catalog = region_set_table(set, CATALOG_TABLE);
    struct family_change change = {0};
    if (flush_memstore(catalog, catalog->regions.at[0], 0, e->cells, e->time, &change, err) < 0)
        return vv_error_code(err);
    const int status = layout_change(catalog, 0, &change, e->time, err);
    /* If the entry may have been stored after all, later flushes could go to regions that the
     * catalog no longer lists. */
    return status == 0 || env_changed_nothing(status) ? status : region_set_stop(set, err);
}

struct id_range {
    uint32_t first;
    uint32_t end;
};

static struct id_range find_logged_clones(struct region_set *set) {
    pthread_mutex_lock(&set->state_mu);
    const struct id_range ids = {(uint32_t)(set->tables.len - set->logged_clones),
                                 (uint32_t)set->tables.len};
    pthread_mutex_unlock(&set->state_mu);
    return ids;
}

bool catalog_has_table(const struct varve_table *t) {
    return t->id < find_logged_clones(t->set).first;
}

int catalog_enter_logged_clones(struct region_set *set, vv_error *err) {
    const struct id_range ids = find_logged_clones(set);
    if (ids.first == ids.end) return 0;
    /* The log first, or a power cut could keep a clone and lose what it has inherited. */
    if (region_set_check_running(set, err) < 0 || commit_sync_log(set, err) < 0)
        return vv_error_code(err);
    struct entry e;
    int status = entry_init(&e, set->env, clock_tick(&set->clock), err);
    for (uint32_t id = ids.first; status == 0 && id < ids.end; id++)
        status = add_whole_table(&e, region_set_table(set, id), err);
    if (status == 0) status = commit_entry(set, &e, err);
    entry_free(&e);
    if (status < 0) return vv_wrap(err, "enter clones in the catalog");
    pthread_mutex_lock(&set->state_mu);
    set->logged_clones -= ids.end - ids.first;
    pthread_mutex_unlock(&set->state_mu);
    return 0;
}

bool catalog_catch_up(struct region_set *set) {
    const struct id_range ids = find_logged_clones(set);
    if (ids.end - ids.first < MANY_LOGGED_CLONES || set->has_stopped) return false;
    vv_error err;
    pthread_mutex_lock(&set->layout_mu);
    const int status = catalog_enter_logged_clones(set, &err);
    pthread_mutex_unlock(&set->layout_mu);
    if (status < 0) vv_log(VV_LOG_ERROR, "%s", err.msg);
    return status == 0;
}

int catalog_enter(struct varve_table *t, const struct catalog_entry *change, vv_error *err) {
    struct region_set *const set = t->set;
    if (region_set_check_running(set, err) < 0 || catalog_enter_logged_clones(set, err) < 0)
        return vv_error_code(err);
    struct entry e;
    int status = entry_init(&e, set->env, clock_tick(&set->clock), err);
    if (status == 0) status = add_entry(&e, t, change, err);
    if (status == 0 && set->options.sharing && !change->schema_version)
        status = shared_record_ownership(set, change->regions, change->count, err);
    if (status == 0) status = commit_entry(set, &e, err);
    for (size_t i = 0; status < 0 && !set->has_stopped && i < change->count; i++)
        object_remove(set->env, OBJECT_MANIFEST, change->regions[i]->id);
    entry_free(&e);
    return status;
}

static int write_region(const struct file_options *file_options, const struct entry *e,
                        const struct schema_version *schema_version, uint64_t id, vv_error *err) {
    struct region *const r = region_new(id, CATALOG_TABLE, 1, SLICE_EMPTY, SLICE_EMPTY);
    if (!r) return vv_fail_memory(err);
    r->through = e->time;
    const struct rewrite job = {
        .file_options = file_options,
        .family = &catalog_family,
        .gc_rules = &schema_version->gc_rules[0],
        .origin = {.version_unit = catalog_family.version_unit, .through = e->time},
    };
    struct iter_scope scope = scope_of_all(SLICE_EMPTY);
    struct rewritten files = {0};
    int status = rewrite_cells(&job, memstore_iter(e->cells, &scope), &files, err);
    if (status == 0 && files.live &&
        !region_add_file(r, files.live, sorted_file_summary(files.live)->bytes))
        status = vv_fail_memory(err);
    if (status == 0) status = e->env->ops->sync_names(e->env, err);
    if (status == 0) status = manifest_save(e->env, r, schema_version, err);
    rewritten_release(&files, false);
    region_release(r);
    return status;
}

int catalog_write(const struct file_options *file_options, struct varve_table *const *tables,
                  size_t count, int64_t time, uint64_t *id, vv_error *err) {
    struct entry e;
    int status = entry_init(&e, file_options->env, time, err);
    if (status == 0) status = e.env->ops->sync_names(e.env, err);
    for (size_t i = 0; status == 0 && i < count; i++) status = add_whole_table(&e, tables[i], err);
    const uint64_t new_id = object_new_id(e.env);
    struct schema_version *schema_version = NULL;
    if (status == 0) status = catalog_schema_version(&schema_version, err);
    if (status == 0) status = write_region(file_options, &e, schema_version, new_id, err);
    schema_versions_free(schema_version);
    if (status == 0) *id = new_id;
    entry_free(&e);
    return status;
}

bool catalog_is_schema(const struct cell *cell, uint32_t *table) {
    struct cursor row = cursor_over(cell->row);
    *table = cursor_u32(&row);
    return cursor_done(&row) && cell->kind == CELL_VALUE;
}

bool catalog_is_region(const struct cell *cell, uint32_t *table) {
    struct cursor row = cursor_over(cell->row);
    *table = cursor_u32(&row);
    return cursor_u8(&row) == REGION_MARK && cursor_done(&row);
}

void catalog_copy_schema_to_manifest(const struct varve_table *t) {
    vv_error err;
    if (!t->regions.at[0]->is_remote &&
        manifest_save(t->set->env, t->regions.at[0], t->schema_version, &err) < 0)
        vv_log(VV_LOG_WARNING, "only the catalog has the latest schema of table '%s': %s",
               t->schema->name, err.msg);
}
