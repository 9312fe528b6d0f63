#include "region/selection.h"

#include <stdlib.h>

#include "region/catalog/schema.h"

int selection_families(const struct varve_schema *schema, const struct varve_query *query,
                       uint64_t *out, vv_error *err) {
    uint64_t families = query->families;
    const uint32_t last_family = 63 - (uint32_t)__builtin_clzll(families | 1);
    if (schema_check_family(schema, last_family, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < query->column_count; i++) {
        if (schema_check_family(schema, query->columns[i].family, err) < 0)
            return vv_error_code(err);
        families |= UINT64_C(1) << query->columns[i].family;
    }
    *out = families ? families : UINT64_MAX >> (VARVE_MAX_FAMILIES - schema->family_count);
    return 0;
}

size_t selection_bytes(const struct varve_query *query) {
    size_t bytes = query->column_count * sizeof(vv_slice);
    for (size_t i = 0; i < query->column_count; i++) bytes += query->columns[i].qualifier.len;
    return bytes;
}

struct qualifier_list selection_columns(const struct varve_query *query, uint32_t family,
                                        vv_slice **slices, uint8_t **space) {
    vv_slice *const first = *slices;
    size_t count = 0;
    for (size_t i = 0; i < query->column_count && !(query->families >> family & 1); i++)
        if (query->columns[i].family == family)
            first[count++] = slice_copy_to(space, query->columns[i].qualifier);
    if (count > 1) qsort(first, count, sizeof *first, slice_compare_at);
    *slices += count;
    return (struct qualifier_list){first, count};
}
