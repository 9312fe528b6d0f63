#include "region/repair/inventory.h"

#include "region/catalog/clone_record.h"
#include "region/catalog_table.h"
#include "region/repair/verify.h"
#include "region/set_state.h"

enum {
    MAX_TABLES = 1 << 20 /* An id beyond it would only exhaust memory. */
};

struct taking {
    struct repair_state *repair;
    struct inventory *inventory;
    struct buf summary;
    object_ids ids;
};

/* Takes the catalog's cells in any order. */
static int boundaries_note(struct boundaries *b, const struct cell *cell, vv_error *err) {
    struct boundary noted = {.since = cell->born, .is_gone = cell->kind != CELL_VALUE};
    if (cell->died != CELL_ALIVE || !catalog_is_region(cell, &noted.table)) return 0;
    for (size_t i = 0; i < b->list.len; i++) {
        struct boundary *const known = &b->list.at[i];
        if (known->table != noted.table || !slice_equal(known->row, cell->qualifier)) continue;
        noted.row = known->row;
        if (known->since < noted.since) *known = noted;
        return 0;
    }
    uint8_t *space = arena_alloc(&b->rows, 1 + cell->qualifier.len);
    if (space) noted.row = slice_copy_to(&space, cell->qualifier);
    return space && VEC_PUSH(&b->list, noted) ? 0 : vv_fail_memory(err);
}

bool boundaries_find(const struct boundaries *b, uint32_t table, vv_slice row, vv_slice *end_row) {
    bool starts_there = false;
    for (size_t i = 0; i < b->list.len; i++) {
        const struct boundary *const known = &b->list.at[i];
        if (known->table != table || known->is_gone) continue;
        const int order = slice_compare(known->row, row);
        starts_there |= order == 0;
        if (order > 0 && slice_before_end(known->row, *end_row)) *end_row = known->row;
    }
    return starts_there;
}

void inventory_free(struct inventory *inventory) {
    for (size_t i = 0; i < inventory->regions.len; i++) region_release(inventory->regions.at[i]);
    for (size_t i = 0; i < inventory->schema_versions.len; i++)
        schema_versions_free(inventory->schema_versions.at[i]);
    VEC_FREE(&inventory->regions);
    VEC_FREE(&inventory->schema_versions);
    VEC_FREE(&inventory->files);
    VEC_FREE(&inventory->boundaries.list);
    arena_free(&inventory->boundaries.rows);
    manifest_loader_free(&inventory->loader);
}

struct inventory_file *inventory_find(const struct inventory *inventory, uint64_t id) {
    _Static_assert(offsetof(struct inventory_file, id) == 0, "files compare as their ids");
    if (inventory->files.len == 0) return NULL;
    return bsearch(&id, inventory->files.at, inventory->files.len, sizeof(struct inventory_file),
                   object_compare_ids);
}

/* Takes the schema versions over, which may be NULL. Of all the lists for one table, the one with
 * the latest change is kept. */
static int note_table(struct inventory *inventory, uint32_t table, struct schema_version *latest,
                      int64_t through, vv_error *err) {
    int status = table < MAX_TABLES ? 0 : vv_fail(err, -EBADMSG, "there is no table %u", table);
    while (status == 0 && inventory->schema_versions.len <= table)
        if (!VEC_PUSH(&inventory->schema_versions, NULL)) status = vv_fail_memory(err);
    if (status == 0 && latest) {
        struct schema_version *const known = inventory->schema_versions.at[table];
        inventory->latest = VV_MAX(inventory->latest, latest->since);
        if (!known || known->since < latest->since) {
            inventory->schema_versions.at[table] = latest;
            latest = known;
        }
    }
    schema_versions_free(latest);
    inventory->latest = VV_MAX(inventory->latest, through);
    if (table != CATALOG_TABLE)
        inventory->latest_commit = VV_MAX(inventory->latest_commit, through);
    return status;
}

static int take_manifest(struct taking *t, uint64_t id, vv_error *err) {
    struct inventory *const inventory = t->inventory;
    struct region *r = NULL;
    struct schema_version *latest = NULL;
    vv_error flaw;
    const int status = manifest_load(&inventory->loader, id, &r, &latest, &flaw);
    if (is_damage(status)) {
        if (repair_set_aside(t->repair, OBJECT_MANIFEST, id, err) < 0) return vv_error_code(err);
        return repair_note(t->repair, OBJECT_MANIFEST, id, NULL, err, "%s", flaw.msg);
    }
    if (status < 0) return vv_fail_as(err, &flaw);
    if (VEC_PUSH(&inventory->regions, r))
        return note_table(inventory, r->table, latest, r->through, err);
    region_release(r);
    schema_versions_free(latest);
    return vv_fail_memory(err);
}

static int take_catalog_cell(void *context, const struct cell *cell, vv_error *err) {
    uint32_t table = 0;
    struct schema_version *latest = NULL;
    if (!catalog_is_schema(cell, &table))
        return boundaries_note(&((struct inventory *)context)->boundaries, cell, err);
    if (schema_versions_get(cell->value, &latest, err) < 0) return vv_error_code(err);
    return note_table(context, table, latest, 0, err);
}

static int take_file(struct taking *t, uint64_t id, vv_error *err) {
    struct inventory *const inventory = t->inventory;
    struct env *const env = t->repair->file_options.env;
    struct inventory_file found_file = {id, manifest_loader_find_file(&inventory->loader, id),
                                        false};
    if (!found_file.file) {
        struct sorted_summary summary;
        const int status = verify_read_summary(env, id, &t->summary, &summary, err);
        if (status < 0 && !is_damage(status)) return status;
        if (status == 0)
            found_file.file = manifest_loader_ensure_file(&inventory->loader, &summary);
        if (status == 0 && !found_file.file) return vv_fail_memory(err);
    }
    if (!VEC_PUSH(&inventory->files, found_file)) return vv_fail_memory(err);
    if (!found_file.file) return 0;
    const struct sorted_summary *const summary = sorted_file_summary(found_file.file);
    vv_error flaw;
    if (summary->origin.table == CATALOG_TABLE &&
        verify_sorted_file(env, summary, &(struct verify_hooks){inventory, take_catalog_cell, NULL},
                           &flaw, err) < 0)
        return vv_error_code(err);
    return note_table(inventory, summary->origin.table, NULL, summary->origin.through, err);
}

static int take_all(struct taking *t, enum object_kind kind,
                    int (*take)(struct taking *, uint64_t, vv_error *), vv_error *err) {
    t->ids.len = 0;
    int status = object_list_ids(t->repair->file_options.env, kind, &t->ids, err);
    for (size_t i = 0; status == 0 && i < t->ids.len; i++) status = take(t, t->ids.at[i], err);
    return status;
}

int inventory_take(struct repair_state *state, struct inventory *out, vv_error *err) {
    struct taking t = {.repair = state, .inventory = out};
    out->loader.file_options = &state->file_options;
    int status = take_all(&t, OBJECT_MANIFEST, take_manifest, err);
    if (status == 0) status = take_all(&t, OBJECT_SORTED, take_file, err);
    buf_free(&t.summary);
    VEC_FREE(&t.ids);
    return status;
}

static int add_logged_clone(struct inventory *inventory, vv_slice record, int64_t flushed,
                            vv_error *err) {
    struct schema_version *versions = NULL;
    struct region *r = NULL;
    if (clone_record_get(record, &versions, &r, err) < 0) return vv_error_code(err);
    const uint32_t table = r->table;
    const bool is_known =
        table < inventory->schema_versions.len && inventory->schema_versions.at[table];
    const bool is_only_logged = !is_known && versions->since > flushed;
    int status = note_table(inventory, table, versions, 0, err);
    if (status == 0 && is_only_logged && !VEC_PUSH(&inventory->regions, r))
        status = vv_fail_memory(err);
    if (status < 0 || !is_only_logged) region_release(r);
    return status;
}

int inventory_add_log(struct inventory *inventory, const struct log_summary *log, int64_t flushed,
                      vv_error *err) {
    for (struct cursor c = cursor_over(buf_slice(&log->clones)); cursor_more(&c);)
        if (add_logged_clone(inventory, cursor_sized(&c), flushed, err) < 0)
            return vv_error_code(err);
    if (log->tables.len == 0) return 0;
    return note_table(inventory, (uint32_t)log->tables.at[log->tables.len - 1], NULL, 0, err);
}
