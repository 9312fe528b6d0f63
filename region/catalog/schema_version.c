#include "region/catalog/schema_version.h"

#include "base/clock.h"
#include "base/vec.h"
#include "region/catalog/schema.h"

struct edition *edition_new(struct edition *earlier, const struct amendment *amendment) {
    struct varve_schema *const schema = amendment->schema ? amendment->schema : earlier->schema;
    struct edition *const e = malloc(sizeof *e + schema->family_count * sizeof e->terms[0]);
    if (!e) {
        free(amendment->schema);
        return NULL;
    }
    *e = (struct edition){earlier, amendment->since, amendment->cleared, amendment->is_drop, schema,
                          0};
    for (uint32_t i = 0; i < schema->family_count; i++)
        e->terms[i] = earlier && i < earlier->schema->family_count
                          ? terms_next(&earlier->terms[i], &schema->families[i], e->since,
                                       e->cleared >> i & 1)
                          : terms_first(&schema->families[i]);
    return e;
}

struct edition *edition_pop(struct edition *e) {
    struct edition *const earlier = e->earlier;
    if (edition_has_own_schema(e)) free(e->schema);
    free(e);
    return earlier;
}

void editions_free(struct edition *latest) {
    while (latest) latest = edition_pop(latest);
}

const struct edition *edition_at(const struct edition *latest, int64_t time) {
    while (latest && latest->since > time) latest = latest->earlier;
    return latest;
}

static void put_edition(struct buf *out, const struct edition *e) {
    buf_put_u64(out, (uint64_t)e->since);
    buf_put_varint(out, e->cleared);
    buf_put_varint(out, e->is_drop);
    buf_put_varint(out, edition_has_own_schema(e));
    if (edition_has_own_schema(e)) schema_put(out, e->schema);
}

void editions_put(struct buf *out, const struct edition *latest) {
    VEC(const struct edition *) needed = {0};
    for (const struct edition *e = latest; e; e = e->earlier)
        if (e == latest || edition_has_own_schema(e) || e->since >= latest->oldest_cell)
            out->failed |= !VEC_PUSH(&needed, e);
    while (needed.len > 0) put_edition(out, needed.at[--needed.len]);
    VEC_FREE(&needed);
}

static bool may_follow(const struct edition *earlier, const struct amendment *a) {
    if (!earlier) return a->schema != NULL;
    return !earlier->is_drop && a->since > earlier->since &&
           (!a->schema || a->schema->family_count >= earlier->schema->family_count);
}

static int get_edition(struct cursor *c, struct edition **latest, vv_error *err) {
    struct amendment a = {.since = clock_time_get(c)};
    a.cleared = cursor_varint(c);
    a.is_drop = cursor_bounded(c, true);
    if (cursor_bounded(c, true) && schema_get(c, &a.schema, err) < 0) return vv_error_code(err);
    if (c->bad || !may_follow(*latest, &a)) {
        free(a.schema);
        return vv_fail(err, -EBADMSG, "malformed schema");
    }
    struct edition *const next = edition_new(*latest, &a);
    if (!next) return vv_fail_memory(err);
    *latest = next;
    return 0;
}

int editions_get(vv_slice bytes, struct edition **out, vv_error *err) {
    struct cursor c = cursor_over(bytes);
    struct edition *latest = NULL;
    do {
        if (get_edition(&c, &latest, err) < 0) {
            editions_free(latest);
            return vv_error_code(err);
        }
    } while (cursor_more(&c));
    *out = latest;
    return 0;
}

int editions_copy(const struct edition *latest, struct edition **out, vv_error *err) {
    struct buf bytes = {0};
    editions_put(&bytes, latest);
    int status = buf_check(&bytes, err);
    if (status == 0) status = editions_get(buf_slice(&bytes), out, err);
    buf_free(&bytes);
    return status;
}
