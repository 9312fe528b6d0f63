#include "region/catalog/schema_version.h"

#include "base/env/clock.h"
#include "base/vec.h"
#include "region/catalog/schema.h"

enum version_kind { /* Stored. */
    VERSION_CHANGE = 0,
    VERSION_DROP = 1,
    VERSION_FORK = 2,
};

typedef VEC(const struct schema_version *) version_list;

struct schema_version *schema_version_new(struct schema_version *earlier,
                                          const struct schema_change *change) {
    struct varve_schema *const schema = change->schema ? change->schema : earlier->schema;
    struct schema_version *const version =
        malloc(sizeof *version + schema->family_count * sizeof version->gc_rules[0]);
    if (!version) {
        free(change->schema);
        return NULL;
    }
    *version = (struct schema_version){
        earlier, change->since, change->cleared, change->is_drop, schema, 0, change->fork};
    for (uint32_t i = 0; i < schema->family_count; i++)
        version->gc_rules[i] = earlier && i < earlier->schema->family_count
                                   ? gc_rules_next(&earlier->gc_rules[i], &schema->families[i],
                                                   version->since, version->cleared >> i & 1)
                                   : gc_rules_first(&schema->families[i]);
    return version;
}

/* Makes the change after *latest. Unless `schema` is NULL, the change brings a copy of that, under
 * `name`. */
static int append(struct schema_version **latest, struct schema_change change,
                  const struct varve_schema *schema, const char *name, vv_error *err) {
    if (schema) {
        struct varve_schema named = *schema;
        named.name = name;
        if (schema_new(&named, &change.schema, err) < 0) return vv_error_code(err);
    }
    struct schema_version *const version = schema_version_new(*latest, &change);
    if (!version) return vv_fail_memory(err);
    *latest = version;
    return 0;
}

static const struct varve_schema *own_schema(const struct schema_version *version) {
    return schema_version_has_own_schema(version) ? version->schema : NULL;
}

int schema_version_repeat(struct schema_version *earlier, const struct schema_version *model,
                          int64_t since, struct schema_version **out, vv_error *err) {
    const struct schema_change change = {since, NULL, model->cleared, model->is_drop, model->fork};
    if (append(&earlier, change, own_schema(model), model->schema->name, err) < 0)
        return vv_error_code(err);
    *out = earlier;
    return 0;
}

/* Lists, newest first, the versions that still matter. False if there is no memory. */
static bool list_needed(const struct schema_version *latest, version_list *out) {
    for (const struct schema_version *version = latest; version; version = version->earlier) {
        const bool is_needed = version == latest || schema_version_has_own_schema(version) ||
                               version->fork.parent || version->since >= latest->oldest_cell;
        if (is_needed && !VEC_PUSH(out, version)) return false;
    }
    return true;
}

int schema_versions_fork(const struct schema_version *parent, const char *name, struct fork fork,
                         int64_t since, struct schema_version **out, vv_error *err) {
    version_list needed = {0};
    struct schema_version *latest = NULL;
    int status = list_needed(parent, &needed) ? 0 : vv_fail_memory(err);
    while (status == 0 && needed.len > 0 && needed.at[needed.len - 1]->since <= fork.time) {
        const struct schema_version *const model = needed.at[--needed.len];
        const struct schema_change change = {.since = model->since, .cleared = model->cleared};
        if (!model->fork.parent) status = append(&latest, change, own_schema(model), name, err);
    }
    VEC_FREE(&needed);
    VV_ASSERT(status < 0 || latest);
    const struct schema_change last = {.since = since, .fork = fork};
    if (status == 0) status = append(&latest, last, NULL, NULL, err);
    if (status < 0)
        schema_versions_free(latest);
    else
        *out = latest;
    return status;
}

const struct schema_version *schema_version_of_fork(const struct schema_version *latest) {
    while (latest && !latest->fork.parent) latest = latest->earlier;
    return latest;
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
    if (version->fork.parent) {
        buf_put_varint(out, VERSION_FORK);
        buf_put_varint(out, version->fork.parent);
        buf_put_u64(out, (uint64_t)version->fork.time);
    } else {
        buf_put_varint(out, version->is_drop ? VERSION_DROP : VERSION_CHANGE);
    }
    buf_put_varint(out, schema_version_has_own_schema(version));
    if (schema_version_has_own_schema(version)) schema_put(out, version->schema);
}

void schema_versions_put(struct buf *out, const struct schema_version *latest) {
    version_list needed = {0};
    out->failed |= !list_needed(latest, &needed);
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
    const enum version_kind kind = cursor_bounded(c, VERSION_FORK);
    change.is_drop = kind == VERSION_DROP;
    if (kind == VERSION_FORK) {
        change.fork.parent = cursor_bounded(c, UINT32_MAX);
        change.fork.time = clock_time_get(c);
        c->bad |= !change.fork.parent || !*latest || schema_version_of_fork(*latest);
    }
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
