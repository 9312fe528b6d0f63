#include "table/sweep_bases.h"

#include "region/blob/delta_chain.h"
#include "table/db.h"

/* A pack may grow by this much whatever is left of the reserve. */
#define SMALL_GROWTH_BYTES (64 * VV_KIB)

struct releasing {
    struct sweep *sweep;
    struct varve *db;
    struct mark_bitmap *sweep_set;
};

static blob_mark *mark_if_swept(const struct releasing *r, const struct varve_blob *blob) {
    blob_mark *const mark = mark_bitmap_find(r->sweep_set, blob);
    return mark && *mark != MARK_NEEDED ? mark : NULL;
}

/* A base_filter. A base that is lost already stays in the delta, whose other bytes still count. */
static int is_staying(void *context, const struct varve_blob *base, vv_error *err) {
    const struct releasing *const r = context;
    const int goes = mark_if_swept(r, base) ? packs_has(r->db->packs, base, err) : 0;
    return goes < 0 ? goes : !goes;
}

/* Returns whether the record is a delta that stays, with a base that goes. */
static int needs_swept_base(struct releasing *r, const struct pack *p, uint32_t record,
                            vv_error *err) {
    const struct varve_blob blob = pack_blob(p, record);
    if (p->records[record].level == 0 || mark_if_swept(r, &blob)) return 0;
    for (struct delta_head h = delta_head_read(pack_delta_head(p, record)); delta_head_next(&h);) {
        const int stays = is_staying(r, &h.base, err);
        if (stays <= 0) return stays < 0 ? stays : 1;
    }
    return 0;
}

/* ---- Re-encoding ---- */

/* It keeps its level, which is below that of any base of its bases. */
static int rebase(struct releasing *r, const struct varve_blob *blob, struct delta *out,
                  vv_error *err) {
    struct buf scratch = {0};
    struct packed payload;
    struct delta old = {0};
    int status = packs_read(r->db->packs, blob, &scratch, &payload, err);
    if (status == 0) status = delta_unpack(&payload, &old, err);
    if (status == 0) status = chain_rebase(r->db->packs, &old, is_staying, r, out, err);
    delta_free(&old);
    buf_free(&scratch);
    return status;
}

/* Returns whether it is to stay a delta. One that damage keeps from being read has to. */
static int pack_rebased(struct packs *packs, const struct varve_blob *blob, const struct delta *d,
                        struct buf *scratch, struct packed *out, vv_error *err) {
    struct buf bytes = {0};
    int status = chain_read_bytes(packs, blob, &bytes, err);
    if (status == 0) {
        status = chain_pack(packs, d, buf_slice(&bytes), blob->size, scratch, out, err);
    } else if (status == -EBADMSG && (status = delta_pack(d, scratch, out, err)) == 0) {
        status = out->bytes.len <= blob->size ? 1 : vv_fail(err, -EBADMSG, "a base is damaged");
    }
    buf_free(&bytes);
    return status;
}

static int re_encode(struct releasing *r, const struct varve_blob *blob, record_changes *changes,
                     vv_error *err) {
    struct delta rebased = {0};
    struct buf scratch = {0};
    struct packed payload;
    int status = rebase(r, blob, &rebased, err);
    if (status == 0) status = pack_rebased(r->db->packs, blob, &rebased, &scratch, &payload, err);
    if (status >= 0)
        status = status ? record_changes_add(changes, blob, &payload, err)
                        : chain_make_whole(r->db->packs, blob, changes, err);
    delta_free(&rebased);
    buf_free(&scratch);
    return status;
}

/* Growing must leave enough of the reserve to copy the packs that are to shrink. A pass's first
 * pack may take more, since writers can leave the reserve just under a half. */
static int store(const struct releasing *r, const struct pack *p, const record_changes *changes,
                 vv_error *err) {
    uint64_t before = SMALL_GROWTH_BYTES;
    uint64_t after = 0;
    for (size_t i = 0; i < changes->len; i++) {
        before += p->records[changes->at[i].blob.record].size;
        after += changes->at[i].payload.bytes.len;
    }
    const enum env_room needed = r->sweep->has_re_encoded ? ROOM_TO_FINISH : ROOM_TO_DELETE;
    if (after > before && r->db->env->ops->room(r->db->env) < needed)
        return vv_fail(err, -ENOSPC, "no room to store old versions without their bases");
    const struct pack_edit edit = {.changes = changes->at, .change_count = changes->len};
    return packs_rewrite(r->db->packs, p->id, &edit, err);
}

/* ---- Sparing ---- */

struct sparing {
    struct releasing *releasing;
    uint32_t record;
    uint32_t depth;
};

/* NOLINTNEXTLINE(misc-no-recursion): DELTA_MAX_LEVEL bounds it. */
static int spare_bases(void *context, const struct pack *p, vv_error *err) {
    const struct sparing *const s = context;
    struct delta_head h = delta_head_read(pack_delta_head(p, s->record));
    while (s->depth < DELTA_MAX_LEVEL && delta_head_next(&h)) {
        blob_mark *const mark = mark_if_swept(s->releasing, &h.base);
        if (!mark) continue;
        *mark = MARK_NEEDED;
        struct sparing next = {s->releasing, h.base.record, s->depth + 1};
        const int status = packs_use(s->releasing->db->packs, h.base.pack, spare_bases, &next, err);
        if (status < 0 && status != -EBADMSG) return status;
    }
    return 0;
}

static int give_up_on(struct releasing *r, const struct pack *p, uint32_t record,
                      const vv_error *cause, vv_error *err) {
    if (sweep_skip(r->sweep, cause) < 0) return vv_fail_as(err, cause);
    return spare_bases(&(struct sparing){r, record, 0}, p, err);
}

static int release_for_pack(void *context, const struct pack *p, vv_error *err) {
    struct releasing *const r = context;
    record_changes changes = {0};
    vv_error cause;
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < p->count; i++) {
        if ((status = needs_swept_base(r, p, i, err)) <= 0) continue;
        const struct varve_blob blob = pack_blob(p, i);
        status = sweep_check_cancelled(r->sweep, err);
        if (status == 0 && re_encode(r, &blob, &changes, &cause) < 0)
            status = give_up_on(r, p, i, &cause, err);
    }
    const bool has_failed = status == 0 && changes.len > 0 && store(r, p, &changes, &cause) < 0;
    r->sweep->has_re_encoded |= status == 0 && changes.len > 0 && !has_failed;
    for (size_t i = 0; has_failed && status == 0 && i < changes.len; i++)
        status = give_up_on(r, p, changes.at[i].blob.record, &cause, err);
    record_changes_free(&changes);
    return status;
}

int sweep_release_bases(struct sweep *s, struct varve *db, struct mark_bitmap *sweep_set,
                        vv_error *err) {
    return packs_use_with_deltas(db->packs, &s->pack_ids, release_for_pack,
                                 &(struct releasing){s, db, sweep_set}, err);
}

/* ---- Garbage that depends on garbage ---- */

struct chain_search {
    const struct mark_bitmap *marks;
    const struct marked_pack *marked;
};

static int find_garbage_chain(void *context, const struct pack *p, vv_error *err) {
    (void)err;
    const struct chain_search *const s = context;
    for (uint32_t i = 0; p->heads.len > 0 && i < s->marked->count; i++) {
        if (s->marked->marks[i] == MARK_NEEDED) continue;
        for (struct delta_head h = delta_head_read(pack_delta_head(p, i)); delta_head_next(&h);) {
            const blob_mark *const mark = mark_bitmap_find(s->marks, &h.base);
            if (!mark || *mark != MARK_NEEDED) return 1;
        }
    }
    return 0;
}

int sweep_has_garbage_chain(struct varve *db, const struct mark_bitmap *marks,
                            const struct marked_pack *p, vv_error *err) {
    return packs_use(db->packs, p->id, find_garbage_chain, &(struct chain_search){marks, p}, err);
}
