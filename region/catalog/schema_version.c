#include "region/catalog/schema_version.h"

#include "base/env/clock.h"
#include "base/vec.h"
#include "region/catalog/schema.h"

struct schema_version *schema_version_new(struct schema_version *earlier,
                                          const struct schema_change *change) {
    struct varve_schema *const schema = change->schema ? change->schema : earlier->schema;
    struct schema_version *const version =
        malloc(sizeof *version + schema->family_count * sizeof version->gc_rules[0]);
    if (!version) {
        free(change->schema);
        return NULL;
    }
    *version = (struct schema_version){earlier,         change->since, change->cleared,
                                       change->is_drop, schema,        0};
    for (uint32_t i = 0; i < schema->family_count; i++)
        version->gc_rules[i] = earlier && i < earlier->schema->family_count
                                   ? gc_rules_next(&earlier->gc_rules[i], &schema->families[i],
                                                   version->since, version->cleared >> i & 1)
                                   : gc_rules_first(&schema->families[i]);
    return version;
}

int schema_version_repeat(struct schema_version *earlier, const struct schema_version *model,
                          int64_t since, struct schema_version **out, vv_error *err) {
    struct schema_change change = {since, NULL, model->cleared, model->is_drop};
    if (schema_version_has_own_schema(model) && schema_new(model->schema, &change.schema, err) < 0)
        return vv_error_code(err);
    struct schema_version *const version = schema_version_new(earlier, &change);
    if (!version) return vv_fail_memory(err);
    *out = version;
    return 0;
}

struct schema_version *schema_version_pop(struct schema_version *version) {
    struct schema_version *const earlier = version->earlier;
    if (schema_version_has_own_schema(version)) free(version->schema);
    free(version);
    return earlier;
}

void schema_versions_free(struct schema_version *latest) {
    while (latest) latest = schema_version_pop(latest);
}

const struct schema_version *schema_version_at(const struct schema_version *latest, int64_t time) {
    while (latest && latest->since > time) latest = latest->earlier;
    return latest;
}

static void put_schema_version(struct buf *out, const struct schema_version *version) {
    buf_put_u64(out, (uint64_t)version->since);
    buf_put_varint(out, version->cleared);
    buf_put_varint(out, version->is_drop);
    buf_put_varint(out, schema_version_has_own_schema(version));
    if (schema_version_has_own_schema(version)) schema_put(out, version->schema);
}

void schema_versions_put(struct buf *out, const struct schema_version *latest) {
    VEC(const struct schema_version *) needed = {0};
    for (const struct schema_version *version = latest; version; version = version->earlier)
        if (version == latest || schema_version_has_own_schema(version) ||
            version->since >= latest->oldest_cell)
            out->failed |= !VEC_PUSH(&needed, version);
    while (needed.len > 0) put_schema_version(out, needed.at[--needed.len]);
    VEC_FREE(&needed);
}

static bool may_follow(const struct schema_version *earlier, const struct schema_change *change) {
    if (!earlier) return change->schema != NULL;
    return !earlier->is_drop && change->since > earlier->since &&
           (!change->schema || change->schema->family_count >= earlier->schema->family_count);
}

static int get_schema_version(struct cursor *c, struct schema_version **latest, vv_error *err) {
    struct schema_change change = {.since = clock_time_get(c)};
    change.cleared = cursor_varint(c);
    change.is_drop = cursor_bounded(c, true);
    if (cursor_bounded(c, true) && schema_get(c, &change.schema, err) < 0)
        return vv_error_code(err);
    if (c->bad || !may_follow(*latest, &change)) {
        free(change.schema);
        return vv_fail(err, -EBADMSG, "malformed schema");
    }
    struct schema_version *const next = schema_version_new(*latest, &change);
    if (!next) return vv_fail_memory(err);
    *latest = next;
    return 0;
}

int schema_versions_get(vv_slice bytes, struct schema_version **out, vv_error *err) {
    struct cursor c = cursor_over(bytes);
    struct schema_version *latest = NULL;
    do {
        if (get_schema_version(&c, &latest, err) < 0) {
            schema_versions_free(latest);
            return vv_error_code(err);
        }
    } while (cursor_more(&c));
    *out = latest;
    return 0;
}

int schema_versions_copy(const struct schema_version *latest, struct schema_version **out,
                         vv_error *err) {
    struct buf bytes = {0};
    schema_versions_put(&bytes, latest);
    int status = buf_check(&bytes, err);
    if (status == 0) status = schema_versions_get(buf_slice(&bytes), out, err);
    buf_free(&bytes);
    return status;
}
