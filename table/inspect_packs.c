#include "table/inspect_packs.h"

#include "base/cancel.h"
#include "region/repair/repair_state.h"
#include "table/db.h"

struct region_set *inspect_regions_of(struct varve *db) {
    return db->regions;
}

static int count_if_set_aside(void *count, const char *name, uint64_t size, vv_error *err) {
    (void)size, (void)err;
    *(uint64_t *)count += slice_starts_with(slice_of_string(name), slice_of_string(ASIDE_PREFIX));
    return 0;
}

int inspect_count_set_aside(struct varve *db, uint64_t *count, vv_error *err) {
    *count = 0;
    return db->env->ops->list(db->env, count_if_set_aside, count, err);
}

struct record_walk {
    inspect_record_visitor *visit;
    void *context;
};

static int pass_records(void *context, const struct pack *p, vv_error *err) {
    (void)err;
    const struct record_walk *w = context;
    int status = 0;
    for (uint32_t i = 0, count = p->count; status == 0 && i < count; i++)
        if (pack_has(p, i)) status = w->visit(w->context, i, &p->records[i]);
    return status;
}

int inspect_pack(struct varve *db, uint64_t id, inspect_record_visitor *visit, void *context,
                 vv_error *err) {
    return packs_use(db->packs, id, pass_records, &(struct record_walk){visit, context}, err);
}

static int add_record(void *context, uint32_t number, const struct pack_record *record) {
    (void)number;
    struct pack_totals *totals = context;
    totals->records++;
    totals->bytes += record->size;
    totals->raw_bytes += record->raw_size;
    return 0;
}

int inspect_pack_totals(struct varve *db, uint64_t id, struct pack_totals *out, vv_error *err) {
    object_ids ids = {0};
    int status = packs_list(db->packs, &ids, err);
    if (status == 0 && !object_ids_have(&ids, id)) status = vv_fail(err, -ENOENT, "no such pack");
    VEC_FREE(&ids);
    *out = (struct pack_totals){.id = id};
    return status < 0 ? status : inspect_pack(db, id, add_record, out, err);
}

int inspect_packs(struct varve *db, inspect_pack_visitor *visit, void *context, vv_error *err) {
    object_ids ids = {0};
    int status = packs_list(db->packs, &ids, err);
    for (size_t i = 0; status == 0 && i < ids.len; i++) {
        struct pack_totals totals = {.id = ids.at[i]};
        status = cancel_check(err);
        if (status == 0) status = inspect_pack(db, totals.id, add_record, &totals, err);
        if (status == 0)
            status = visit(context, &totals);
        else if (status == -EBADMSG)
            status = 0;
    }
    VEC_FREE(&ids);
    return status;
}

int inspect_blob(struct varve *db, const struct varve_blob *blob, struct pack_record *out,
                 vv_error *err) {
    return packs_find(db->packs, blob, out, err);
}
