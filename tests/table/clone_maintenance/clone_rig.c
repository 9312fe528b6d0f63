#include "tests/table/clone_maintenance/clone_rig.h"

#include "base/env/object.h"
#include "region/catalog/manifest.h"
#include "region/catalog/root.h"
#include "region/catalog/schema.h"
#include "table/system_tables.h"

struct store_rig *on(struct store_rig *t, const char *name) {
    static const struct varve_family family = {.name = "f", .version_unit = VARVE_UNIT_NS};
    static const struct varve_schema main = {.name = MAIN, .families = &family, .family_count = 1};
    if (strcmp(name, MAIN) == 0)
        assert_ok(system_tables_ensure(t->db, &main, &t->table, &test_error));
    assert_ok(varve_table_find(t->db, name, &t->table, &test_error));
    varve_batch_free(t->batch);
    const bool is_system = schema_is_system(varve_table_schema(t->table));
    assert_ok(
        (is_system ? system_tables_batch_new : varve_batch_new)(t->db, &t->batch, &test_error));
    return t;
}

int64_t clone_table(struct store_rig *t, const char *parent, const char *name, int64_t as_of) {
    struct varve_table *clone = NULL;
    int64_t forked = 0;
    assert_ok(system_tables_clone(on(t, parent)->table, name, as_of, &clone, &test_error));
    assert_true(varve_table_origin(clone, NULL, &forked));
    return forked;
}

void destroy_table(struct store_rig *t, const char *name) {
    assert_ok(system_tables_destroy(on(t, name)->table, &test_error));
}

int64_t delete_row(struct store_rig *t, const char *row) {
    varve_delete_row(t->batch, t->table, slice_of_string(row));
    return store_rig_commit(t);
}

void forget_history(struct store_rig *t) {
    mem_env_pass_time(t->env, 2 * VV_NS_PER_MINUTE);
    (void)store_rig_put(on(t, "t"), "tick", "");
    assert_ok(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error));
    (void)store_rig_gc(t);
}

struct discard_sizes discard_row(struct store_rig *t, const char *row, struct discard_options how) {
    static const struct interval always = {0, VARVE_FOREVER};
    const struct discarded_rows rows = {
        slice_of_string(row), slice_of(row, strlen(row) + 1), {&always, 1}};
    struct discard_sizes sizes = {0};
    struct discard *d = NULL;
    how.table = t->table;
    how.families = 1;
    assert_ok(discard_open(t->db, &how, &d, &test_error));
    assert_ok(discard_add(d, &rows, &sizes, &test_error));
    assert_ok(discard_apply(d, &test_error));
    discard_close(d);
    return sizes;
}

void remove_files(struct env *env, const char *ending) {
    const char *name = NULL;
    for (size_t i = 0; (name = mem_env_name(env, i)) != NULL;) {
        const size_t start = strlen(name) - VV_MIN(strlen(name), strlen(ending));
        if (strcmp(name + start, ending) == 0)
            assert_ok(env->ops->remove(env, name, &test_error));
        else
            i++;
    }
    assert_ok(env->ops->sync_names(env, &test_error));
}

void remove_catalog(struct env *env) {
    struct root root;
    struct manifest_loader loader = {.file_options = &(struct file_options){.env = env}};
    struct region *catalog = NULL;
    object_ids files = {0};
    assert_int_equal(assert_ok(root_load(env, &root, &test_error)), 1);
    assert_ok(manifest_load(&loader, root.catalog, &catalog, NULL, &test_error));
    assert_true(region_list_files(catalog, &files));
    region_release(catalog);
    manifest_loader_free(&loader);
    for (size_t i = 0; i < files.len; i++) object_remove(env, OBJECT_SORTED, files.at[i]);
    object_remove(env, OBJECT_MANIFEST, root.catalog);
    assert_ok(env->ops->sync_names(env, &test_error));
    VEC_FREE(&files);
}

static int count_loss(void *count, const struct finding *finding, vv_error *err) {
    (void)err;
    *(size_t *)count += finding->loss != NULL;
    return 0;
}

size_t repair_store(struct store_rig *t, struct env *replica) {
    size_t losses = 0;
    const struct repair_options options = {
        .secret = t->options.secret, .replica = replica, .reporter = {count_loss, &losses}};
    assert_ok(fsck_repair(t->env, &options, &test_error));
    return losses;
}

size_t count_files(struct env *env) {
    size_t count = 0;
    while (mem_env_name(env, count)) count++;
    return count;
}

/* Across a reboot, so that the store follows at once. */
void jump_ahead(struct store_rig *t, int64_t ns) {
    store_rig_close(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(t->env, ns);
    store_rig_open(t);
    (void)varve_now(t->db);
}

void rewind_store_by(struct store_rig *t, int64_t ns) {
    struct rewind_outcome outcome;
    mem_env_step_wall_clock(t->env, -ns);
    (void)varve_now(t->db);
    store_rig_close(t);
    assert_ok(rewind_clock(t->env, t->options.secret, &outcome, &test_error));
    store_rig_open(t);
    assert_true(varve_now(t->db) < t->env->ops->wall_ns(t->env) + VV_NS_PER_MINUTE);
}
