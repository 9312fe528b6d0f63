#include "region/catalog/clone_record.h"

void clone_record_put(struct buf *out, const struct varve_table *t) {
    buf_put_varint(out, t->id);
    buf_put_u64(out, t->regions.at[0]->id);
    schema_versions_put(out, t->schema_version);
}

int clone_record_get(vv_slice body, struct schema_version **versions, struct region **region,
                     vv_error *err) {
    struct cursor c = cursor_over(body);
    const uint32_t table = cursor_bounded(&c, UINT32_MAX);
    const uint64_t region_id = cursor_u64(&c);
    struct schema_version *latest = NULL;
    if (schema_versions_get(c.bad ? SLICE_EMPTY : c.rest, &latest, err) < 0)
        return vv_error_code(err);
    const bool is_clone = latest->fork.parent != 0 && latest->fork.parent < table;
    struct region *const r = is_clone ? region_new(region_id, table, latest->schema->family_count,
                                                   SLICE_EMPTY, SLICE_EMPTY)
                                      : NULL;
    if (!r) {
        schema_versions_free(latest);
        return is_clone ? vv_fail_memory(err) : vv_fail(err, -EBADMSG, "malformed clone");
    }
    *versions = latest;
    *region = r;
    return 0;
}
