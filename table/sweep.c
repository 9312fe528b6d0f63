/* Frees the blobs that no cell refers to, by mark and sweep. */
#include "region/catalog/table_handle.h"
#include "region/commit.h"
#include "region/retention/reclaim.h"
#include "table/db.h"
#include "table/gc.h"

struct sweep {
    struct varve *db;
    enum sweep_effort effort;
    bool has_freed;
    vv_error setback; /* Damage, or a lack of room, in one pack. Its code is 0 until then. */
};

static int mark(void *context, const struct varve_blob *blob, vv_error *err) {
    (void)err;
    blob_pins_mark(context, blob);
    return 0;
}

bool sweep_is_needed(const void *marked_pack, uint32_t record) {
    const struct marked_pack *p = marked_pack;
    return record >= p->count || p->marks[record] == MARK_NEEDED;
}

/* A write that failed, or that a power cut tore, leaves bytes that belong to no record. */
static int count_all_else_as_garbage(struct env *env, uint64_t pack, uint64_t *bytes,
                                     vv_error *err) {
    struct object *o = NULL;
    if (object_open(env, OBJECT_PACK, pack, &o, err) < 0) return vv_error_code(err);
    bytes[MARK_GARBAGE] =
        object_size(o) - VV_MIN(object_size(o), HEADER_BYTES + bytes[MARK_NEEDED]);
    object_close(o);
    return 0;
}

int sweep_is_worthwhile(struct varve *db, const struct marked_pack *p, enum sweep_effort effort,
                        vv_error *err) {
    uint64_t bytes[MARK_NEEDED + 1] = {0};
    if (mark_bitmap_sum_sizes(db->packs, p, bytes, MARK_NEEDED, err) < 0) return vv_error_code(err);
    if (effort == SWEEP_ALL && count_all_else_as_garbage(db->env, p->id, bytes, err) < 0)
        return vv_error_code(err);
    return bytes[MARK_GARBAGE] * (uint64_t)effort >= bytes[MARK_GARBAGE] + bytes[MARK_NEEDED];
}

/* With `only_empty`, does only what needs no room on the disk. */
static int sweep_pack(struct sweep *s, struct marked_pack *p, bool only_empty, vv_error *err) {
    bool is_empty = true;
    for (uint32_t i = 0; i < p->count; i++) is_empty &= !sweep_is_needed(p, i);
    if (is_empty != only_empty) return 0;
    const int is_worthwhile = sweep_is_worthwhile(s->db, p, s->effort, err);
    if (is_worthwhile <= 0) return is_worthwhile;
    s->has_freed = true;
    return packs_shrink(s->db->packs, p->id, sweep_is_needed, p, err);
}

static int sweep_packs(struct sweep *s, struct mark_bitmap *c, bool only_empty, vv_error *err) {
    for (size_t i = 0; i < c->packs.len; i++) {
        if (s->db->collector.is_stopping) return vv_fail(err, -ECANCELED, "cancelled");
        const int status = sweep_pack(s, &c->packs.at[i], only_empty, err);
        if (status < 0 && status != -EBADMSG && status != -ENOSPC) return status;
        if (status < 0 && s->setback.code != -ENOSPC) s->setback = *err;
    }
    return 0;
}

/* A reference is claimed until it is committed, and the flush takes those committed so far to
 * sorted files; so between the claims and the files none is missed. */
static int sweep_part(void *context, struct mark_bitmap *c, vv_error *err) {
    struct sweep *s = context;
    struct varve *const db = s->db;
    blob_pins_begin_sweep(&db->blob_pins, c);
    int status = region_set_flush(db->regions, err);
    if (status == 0) status = reclaim_visit_references(db->regions, mark, &db->blob_pins, err);
    if (status == 0) {
        blob_pins_end_marking(&db->blob_pins);
        status = sweep_packs(s, c, true, err);
    }
    if (status == 0) status = sweep_packs(s, c, false, err);
    blob_pins_end_sweep(&db->blob_pins);
    return status;
}

/* Should a batch index the same bytes again meanwhile, they only lose their row. */
static int forget_if_gone(struct varve *db, const struct varve_cell *cell,
                          struct system_batch *batch, vv_error *err) {
    struct varve_blob blob;
    if (blob_name_get(cell->value, &blob, err) < 0) return vv_error_code(err);
    const int exists = packs_has(db->packs, &blob, err);
    if (exists != 0) return exists < 0 ? exists : 0;
    const struct mutation deletion = {
        .kind = CELL_DELETE_COLUMN, .table = db->blobs.index->id, .column = cell->column};
    return system_batch_add(batch, &deletion, err);
}

static int forget_hashes(struct varve *db, vv_error *err) {
    struct system_batch batch = {.set = db->regions};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(db->blobs.index, &(struct varve_query){0}, &scan, err);
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0)
        status = forget_if_gone(db, &cell, &batch, err);
    varve_scan_close(scan);
    if (system_batch_end(&batch, status, err) < 0) return vv_error_code(err);
    return varve_compact(db->blobs.index, err);
}

int sweep_blobs(struct varve *db, enum sweep_effort effort, vv_error *err) {
    struct sweep s = {.db = db, .effort = effort};
    if (mark_bitmap_build(db->packs, sweep_part, &s, err) < 0) return vv_error_code(err);
    /* An erasure that resumes may have freed its blobs already, and not yet their hashes. */
    if ((s.has_freed || effort == SWEEP_ALL) && forget_hashes(db, err) < 0)
        return vv_error_code(err);
    return s.setback.code ? vv_fail_as(err, &s.setback) : 0;
}
