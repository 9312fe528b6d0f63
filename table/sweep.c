#include "table/sweep.h"

#include "region/catalog/table_handle.h"
#include "region/commit.h"
#include "region/retention/reclaim.h"
#include "table/db.h"
#include "table/sweep_bases.h"

/* ---- For any store ---- */

static bool is_needed(const void *marked_pack, uint32_t record) {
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

/* A full disk is remembered in preference to damage, since the collector tries again after that. */
int sweep_skip(struct sweep *s, const vv_error *err) {
    if (err->code != -EBADMSG && err->code != -ENOSPC) return vv_error_code(err);
    if (s->skipped.code != -ENOSPC) s->skipped = *err;
    return 0;
}

int sweep_check_cancelled(const struct sweep *s, vv_error *err) {
    return s->is_cancelled(s->context) ? vv_fail(err, -ECANCELED, "cancelled") : 0;
}

int sweep_is_worthwhile(struct sweep *s, struct varve *db, const struct mark_bitmap *marks,
                        const struct marked_pack *p, vv_error *err) {
    uint64_t bytes[MARK_NEEDED + 1] = {0};
    if (mark_bitmap_sum_sizes(db->packs, p, bytes, MARK_NEEDED, err) < 0 ||
        (s->effort == SWEEP_ALL && count_all_else_as_garbage(db->env, p->id, bytes, err) < 0))
        return sweep_skip(s, err);
    if (bytes[MARK_GARBAGE] * (uint64_t)s->effort >= bytes[MARK_GARBAGE] + bytes[MARK_NEEDED])
        return 1;
    /* Such garbage would otherwise be made whole when its base goes. */
    const int has_chain = sweep_has_garbage_chain(db, marks, p, err);
    return has_chain < 0 ? sweep_skip(s, err) : has_chain;
}

static bool is_all_garbage(const struct marked_pack *p) {
    for (uint32_t i = 0; i < p->count; i++)
        if (is_needed(p, i)) return false;
    return true;
}

static int sweep_pack(struct sweep *s, struct varve *db, const struct marked_pack *p,
                      vv_error *err) {
    if (sweep_check_cancelled(s, err) < 0) return vv_error_code(err);
    const int status =
        packs_rewrite(db->packs, p->id, &(struct pack_edit){is_needed, .context = p}, err);
    /* In a cluster, an earlier master may have removed it. */
    if (status == -EBADMSG && db->is_shared &&
        object_fingerprint_of(db->env, OBJECT_PACK, p->id) == 0)
        return 0;
    return status < 0 ? sweep_skip(s, err) : 0;
}

static int drop_unmarked(struct sweep *s, struct varve *db, const struct mark_bitmap *sweep_set,
                         vv_error *err) {
    /* Removing a whole pack needs no room on the disk, and makes some for copying the others. */
    for (int removes = 1; removes >= 0; removes--) {
        for (size_t i = 0; i < sweep_set->packs.len; i++) {
            const struct marked_pack *const p = &sweep_set->packs.at[i];
            if (is_all_garbage(p) == removes && sweep_pack(s, db, p, err) < 0)
                return vv_error_code(err);
        }
    }
    return 0;
}

static bool copy_marks(const struct mark_bitmap *from, struct mark_bitmap *to) {
    if (!VEC_RESERVE(&to->packs, from->packs.len)) return false;
    for (size_t i = 0; i < from->packs.len; i++) {
        struct marked_pack p = from->packs.at[i];
        p.marks = calloc(p.count + 1, sizeof *p.marks);
        if (!p.marks) return false;
        memcpy(p.marks, from->packs.at[i].marks, p.count * sizeof *p.marks);
        to->packs.at[to->packs.len++] = p;
    }
    return true;
}

int sweep_packs(struct sweep *s, struct varve *db, const struct mark_bitmap *sweep_set,
                vv_error *err) {
    if (sweep_set->packs.len == 0) return 0;
    struct mark_bitmap own = {0}; /* Batches go on reading the sweep set as they pin. */
    int status = copy_marks(sweep_set, &own) ? 0 : vv_fail_memory(err);
    if (status == 0) status = sweep_release_bases(s, db, &own, err);
    if (status == 0) status = drop_unmarked(s, db, &own, err);
    mark_bitmap_free(&own);
    return status;
}

/* ---- For a local store ---- */

struct local_sweep {
    struct sweep sweep;
    struct varve *db;
    bool has_freed;
};

static int mark(void *context, const struct varve_blob *blob, vv_error *err) {
    (void)err;
    blob_pins_mark(context, blob);
    return 0;
}

static int sweep_worthwhile(struct local_sweep *s, const struct mark_bitmap *marks, vv_error *err) {
    struct mark_bitmap sweep_set = {0}; /* Borrows its marks. */
    int status = 0;
    for (size_t i = 0; status >= 0 && i < marks->packs.len; i++) {
        status = sweep_is_worthwhile(&s->sweep, s->db, marks, &marks->packs.at[i], err);
        if (status > 0 && !VEC_PUSH(&sweep_set.packs, marks->packs.at[i]))
            status = vv_fail_memory(err);
    }
    s->has_freed |= sweep_set.packs.len > 0;
    if (status >= 0) status = sweep_packs(&s->sweep, s->db, &sweep_set, err);
    VEC_FREE(&sweep_set.packs);
    return status;
}

/* A batch pins each blob until it has committed, and the flush takes the references committed so
 * far to sorted files. So between the pins and the files, no reference is missed. */
static int sweep_part(void *context, struct mark_bitmap *marks, vv_error *err) {
    struct local_sweep *const s = context;
    struct varve *const db = s->db;
    blob_pins_begin_sweep(&db->blob_pins, marks);
    int status = region_set_flush(db->regions, err);
    if (status == 0) status = reclaim_visit_references(db->regions, mark, &db->blob_pins, err);
    if (status == 0) {
        blob_pins_end_marking(&db->blob_pins);
        status = sweep_worthwhile(s, marks, err);
    }
    blob_pins_end_sweep(&db->blob_pins);
    return status;
}

/* If a batch indexes the same bytes again meanwhile, this may delete the new row, which only costs
 * a chance to deduplicate. */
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

int sweep_local_store(struct varve *db, enum sweep_effort effort, vv_error *err) {
    struct local_sweep s = {{effort, collector_is_stopping, .context = db}, .db = db};
    int status = packs_list(db->packs, &s.sweep.pack_ids, err);
    /* On a full disk, the bases that one pass frees make room to move more deltas off theirs. */
    for (bool goes_on = true; status == 0 && goes_on;) {
        s.sweep.skipped.code = 0;
        s.sweep.has_re_encoded = false;
        status = mark_bitmap_build(db->packs, sweep_part, &s, err);
        goes_on = s.sweep.skipped.code == -ENOSPC && s.sweep.has_re_encoded;
    }
    VEC_FREE(&s.sweep.pack_ids);
    if (status < 0) return status;
    /* An erasure that resumes may have freed its blobs already, and not yet their hashes. */
    if ((s.has_freed || effort == SWEEP_ALL) && forget_hashes(db, err) < 0)
        return vv_error_code(err);
    return s.sweep.skipped.code ? vv_fail_as(err, &s.sweep.skipped) : 0;
}
