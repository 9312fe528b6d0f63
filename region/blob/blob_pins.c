#include "region/blob/blob_pins.h"

enum {
    MAX_RECORDED = 1 << 20
};

void claims_init(struct claims *c) {
    pthread_mutex_init(&c->mu, NULL);
    list_init(&c->open);
}

void claims_destroy(struct claims *c) {
    VEC_FREE(&c->recorded);
    pthread_mutex_destroy(&c->mu);
}

void claim_init(struct claim *claim, struct claims *claims) {
    *claim = (struct claim){.claims = claims};
    list_init(&claim->link);
}

/* Returns whether the blob is spared. */
static bool mark_locked(struct claims *c, const struct varve_blob *blob) {
    blob_mark *const mark = c->census ? census_find(c->census, blob) : NULL;
    if (mark && !c->has_condemned) *mark = MARK_NEEDED;
    return !mark || *mark == MARK_NEEDED;
}

static void record_locked(struct claims *c, const struct varve_blob *blob) {
    if (!c->recording || (c->recorded.len < MAX_RECORDED && VEC_PUSH(&c->recorded, *blob))) return;
    c->recording = 0;
    VEC_FREE(&c->recorded);
}

int claim_add(struct claim *claim, const struct varve_blob *blob, vv_error *err) {
    struct claims *const c = claim->claims;
    pthread_mutex_lock(&c->mu);
    int status = mark_locked(c, blob);
    if (status > 0 && !VEC_PUSH(&claim->blobs, *blob)) status = vv_fail_memory(err);
    if (status > 0) record_locked(c, blob);
    if (status > 0 && claim->blobs.len == 1) list_append(&c->open, &claim->link);
    pthread_mutex_unlock(&c->mu);
    return status;
}

void claim_drop(struct claim *claim) {
    if (claim->blobs.len == 0) return;
    pthread_mutex_lock(&claim->claims->mu);
    list_remove(&claim->link);
    pthread_mutex_unlock(&claim->claims->mu);
    VEC_FREE(&claim->blobs);
}

void claims_begin_sweep(struct claims *c, struct census *census) {
    pthread_mutex_lock(&c->mu);
    c->census = census;
    c->has_condemned = false;
    for (struct link *at = c->open.next; at != &c->open; at = at->next) {
        const struct claim *const claim = VV_CONTAINER(at, struct claim, link);
        for (size_t i = 0; i < claim->blobs.len; i++) (void)mark_locked(c, &claim->blobs.at[i]);
    }
    pthread_mutex_unlock(&c->mu);
}

void claims_mark(struct claims *c, const struct varve_blob *blob) {
    pthread_mutex_lock(&c->mu);
    (void)mark_locked(c, blob);
    pthread_mutex_unlock(&c->mu);
}

void claims_condemn(struct claims *c) {
    pthread_mutex_lock(&c->mu);
    c->has_condemned = true;
    pthread_mutex_unlock(&c->mu);
}

void claims_end_sweep(struct claims *c) {
    pthread_mutex_lock(&c->mu);
    c->census = NULL;
    pthread_mutex_unlock(&c->mu);
}

void claims_record(struct claims *c, uint64_t sweep) {
    pthread_mutex_lock(&c->mu);
    c->recording = sweep;
    VEC_FREE(&c->recorded);
    for (struct link *at = c->open.next; at != &c->open; at = at->next) {
        const struct claim *const claim = VV_CONTAINER(at, struct claim, link);
        for (size_t i = 0; i < claim->blobs.len; i++) record_locked(c, &claim->blobs.at[i]);
    }
    pthread_mutex_unlock(&c->mu);
}

void claims_freeze(struct claims *c) {
    pthread_mutex_lock(&c->mu);
}

void claims_thaw(struct claims *c) {
    pthread_mutex_unlock(&c->mu);
}

int claims_put_recorded(const struct claims *c, uint64_t sweep, struct buf *out, vv_error *err) {
    if (c->recording != sweep)
        return vv_fail(err, -ESTALE, "a member is new, or has stored too many blobs meanwhile");
    for (size_t i = 0; i < c->recorded.len; i++) {
        buf_put_u64(out, c->recorded.at[i].pack);
        buf_put_varint(out, c->recorded.at[i].record);
    }
    return buf_check(out, err);
}

void claims_refuse(struct claims *c, struct census *condemned) {
    c->census = condemned;
    c->has_condemned = true;
}
