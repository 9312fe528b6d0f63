#include "region/catalog/table_handle.h"

#include <errno.h>
#include <stdlib.h>

#include "base/bisect.h"
#include "region/catalog/schema.h"

struct varve_table *table_new(uint32_t id, struct schema_version *latest) {
    struct varve_table *t = latest ? calloc(1, sizeof *t) : NULL;
    if (!t) {
        schema_versions_free(latest);
        return NULL;
    }

    t->id = id;
    t->schema_version = latest;
    t->schema = latest->schema;
    const struct schema_version *const made = schema_version_of_fork(latest);
    if (made) {
        t->fork = made->fork;
        t->cloned = made->since;
    }
    return t;
}

void table_free(struct varve_table *t) {
    if (!t) return;
    for (size_t i = 0; i < t->regions.len; i++) region_release(t->regions.at[i]);
    VEC_FREE(&t->regions);
    schema_versions_free(t->schema_version);
    free(t);
}

struct varve_table *table_list_add(table_list *list, uint32_t id, struct schema_version *latest) {
    struct varve_table *const t = table_new(id, latest);
    if (t && VEC_PUSH(list, t)) return t;
    table_free(t);
    return NULL;
}

void table_list_free(table_list *list) {
    for (size_t i = 0; i < list->len; i++) table_free(list->at[i]);
    VEC_FREE(list);
}

int64_t table_reads_ancestor_at(const struct varve_table *clone,
                                const struct varve_table *ancestor) {
    for (int64_t time = VARVE_FOREVER; clone->parent; clone = clone->parent) {
        time = VV_MIN(time, clone->fork.time);
        if (clone->parent == ancestor) return time;
    }
    return 0;
}

bool table_is_destroyed(const struct varve_table *t) {
    return t->schema_version->is_drop && schema_is_system(t->schema);
}

bool table_set_released(struct varve_table *t) {
    static struct region none = {.holders = 1};
    if (!VEC_PUSH(&t->regions, &none)) return false;
    (void)region_hold(&none);
    t->is_released = true;
    return true;
}

int table_check_exists(const struct varve_table *t, vv_error *err) {
    if (!t->schema_version->is_drop) return 0;
    return vv_fail(err, -ENOENT, "table '%s' has been dropped", t->schema->name);
}

const struct varve_schema *table_schema_at(const struct varve_table *t, int64_t as_of) {
    if (table_is_destroyed(t)) return NULL;
    if (as_of == VARVE_PRESENT) as_of = VARVE_FOREVER;
    const struct schema_version *const version = schema_version_at(t->schema_version, as_of);
    return version && !version->is_drop && as_of >= t->cloned ? version->schema : NULL;
}

size_t table_locate(const struct varve_table *t, vv_slice row) {
    size_t i;
    BISECT(i, t->regions.len - 1, !slice_before_end(row, t->regions.at[i]->end_row));
    return i;
}

size_t table_locate_end(const struct varve_table *t, vv_slice end_row) {
    if (end_row.len == 0) return t->regions.len - 1;
    const size_t index = table_locate(t, end_row);
    return index - slice_equal(t->regions.at[index]->from_row, end_row);
}
