/* The calls about tables and their regions. */
#include "base/vec.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"
#include "table/db.h"

int embedded_table_create_split(struct varve *db, const struct varve_schema *schema,
                                const vv_slice *rows, size_t count, struct varve_table **out,
                                vv_error *err) {
    if (db_refuse_system(schema, err) < 0) return vv_error_code(err);
    return region_set_create_table(db->regions, schema, rows, count, out, err);
}

/* Turns the present into a time, so that one look at each table gives one instant. */
static int settle(struct varve *db, int64_t *as_of, vv_error *err) {
    if (*as_of < 0) return vv_fail(err, -ERANGE, "that time is before 1970");
    if (*as_of == VARVE_PRESENT) *as_of = region_set_last_commit(db->regions);
    return region_set_settle(db->regions, *as_of, err);
}

int embedded_table_find_at(struct varve *db, const char *name, int64_t as_of,
                           struct varve_table **out, vv_error *err) {
    if (settle(db, &as_of, err) < 0) return vv_error_code(err);
    struct varve_table *const t = region_set_find_table_at(db->regions, name, as_of);
    if (!t) return vv_fail(err, -ENOENT, "there is no table '%s'", name);
    *out = t;
    return 0;
}

static int compare_names(const void *left, const void *right) {
    return strcmp((*(struct varve_table *const *)left)->schema->name,
                  (*(struct varve_table *const *)right)->schema->name);
}

int embedded_table_list(struct varve *db, int64_t as_of, varve_table_visitor *visit, void *context,
                        vv_error *err) {
    VEC(struct varve_table *) tables = {0};
    int status = settle(db, &as_of, err);
    struct varve_table *t = NULL;
    for (uint32_t id = 0; status == 0 && (t = region_set_table(db->regions, id)) != NULL; id++)
        if (table_schema_at(t, as_of) && !VEC_PUSH(&tables, t)) status = vv_fail_memory(err);
    VEC_SORT(&tables, compare_names);
    for (size_t i = 0; status == 0 && i < tables.len; i++) status = visit(context, tables.at[i]);
    VEC_FREE(&tables);
    return status;
}

const struct varve_schema *embedded_table_schema(const struct varve_table *table) {
    return table->schema;
}

const struct varve_schema *embedded_table_schema_at(const struct varve_table *table,
                                                    int64_t as_of) {
    return table_schema_at(table, as_of);
}

int varve_family_find(const struct varve_schema *schema, const char *name, uint32_t *out,
                      vv_error *err) {
    return schema_find_family(schema, name, out, err);
}

int embedded_table_alter(struct varve_table *table, const struct varve_family *families,
                         size_t count, vv_error *err) {
    return region_set_alter(table, families, count, err);
}

int embedded_table_truncate(struct varve_table *table, vv_error *err) {
    return region_set_truncate(table, err);
}

int embedded_table_drop(struct varve_table *table, vv_error *err) {
    return region_set_drop(table, err);
}

int embedded_region_list(struct varve *db, varve_region_visitor *visit, void *context,
                         vv_error *err) {
    (void)err;
    return region_set_list(db->regions, visit, context);
}

int embedded_flush(struct varve *db, vv_error *err) {
    return region_set_flush(db->regions, err);
}

int embedded_compact(struct varve_table *table, vv_error *err) {
    return region_set_compact(table, err);
}

int embedded_split(struct varve_table *table, vv_slice row, vv_error *err) {
    if (db_refuse_system(table->schema, err) < 0) return vv_error_code(err);
    return region_set_split(table, row, err);
}

int embedded_merge(struct varve_table *table, vv_slice row, vv_error *err) {
    if (db_refuse_system(table->schema, err) < 0) return vv_error_code(err);
    return region_set_merge(table, row, err);
}
