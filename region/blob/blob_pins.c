#include "region/blob/blob_pins.h"

enum {
    MAX_RECORDED = 1 << 20
};

void blob_pins_init(struct blob_pins *c) {
    pthread_mutex_init(&c->mu, NULL);
    list_init(&c->open);
}

void blob_pins_destroy(struct blob_pins *c) {
    VEC_FREE(&c->recorded);
    pthread_mutex_destroy(&c->mu);
}

void blob_pin_init(struct blob_pin *blob_pin, struct blob_pins *blob_pins) {
    *blob_pin = (struct blob_pin){.blob_pins = blob_pins};
    list_init(&blob_pin->link);
}

/* Returns whether the blob is spared. */
static bool mark_locked(struct blob_pins *c, const struct varve_blob *blob) {
    blob_mark *const mark = c->marks ? mark_bitmap_find(c->marks, blob) : NULL;
    if (mark && !c->has_condemned) *mark = MARK_NEEDED;
    return !mark || *mark == MARK_NEEDED;
}

static void record_locked(struct blob_pins *c, const struct varve_blob *blob) {
    if (!c->recording || (c->recorded.len < MAX_RECORDED && VEC_PUSH(&c->recorded, *blob))) return;
    c->recording = 0;
    VEC_FREE(&c->recorded);
}

int blob_pin_add(struct blob_pin *blob_pin, const struct varve_blob *blob, vv_error *err) {
    struct blob_pins *const c = blob_pin->blob_pins;
    pthread_mutex_lock(&c->mu);
    int status = mark_locked(c, blob);
    if (status > 0 && !VEC_PUSH(&blob_pin->blobs, *blob)) status = vv_fail_memory(err);
    if (status > 0) record_locked(c, blob);
    if (status > 0 && blob_pin->blobs.len == 1) list_append(&c->open, &blob_pin->link);
    pthread_mutex_unlock(&c->mu);
    return status;
}

void blob_pin_drop(struct blob_pin *blob_pin) {
    if (blob_pin->blobs.len == 0) return;
    pthread_mutex_lock(&blob_pin->blob_pins->mu);
    list_remove(&blob_pin->link);
    pthread_mutex_unlock(&blob_pin->blob_pins->mu);
    VEC_FREE(&blob_pin->blobs);
}

void blob_pins_begin_sweep(struct blob_pins *c, struct mark_bitmap *marks) {
    pthread_mutex_lock(&c->mu);
    c->marks = marks;
    c->has_condemned = false;
    for (struct link *at = c->open.next; at != &c->open; at = at->next) {
        const struct blob_pin *const blob_pin = VV_CONTAINER(at, struct blob_pin, link);
        for (size_t i = 0; i < blob_pin->blobs.len; i++)
            (void)mark_locked(c, &blob_pin->blobs.at[i]);
    }
    pthread_mutex_unlock(&c->mu);
}

void blob_pins_mark(struct blob_pins *c, const struct varve_blob *blob) {
    pthread_mutex_lock(&c->mu);
    (void)mark_locked(c, blob);
    pthread_mutex_unlock(&c->mu);
}

void blob_pins_condemn(struct blob_pins *c) {
    pthread_mutex_lock(&c->mu);
    c->has_condemned = true;
    pthread_mutex_unlock(&c->mu);
}

void blob_pins_end_sweep(struct blob_pins *c) {
    pthread_mutex_lock(&c->mu);
    c->marks = NULL;
    pthread_mutex_unlock(&c->mu);
}

void blob_pins_record(struct blob_pins *c, uint64_t sweep) {
    pthread_mutex_lock(&c->mu);
    c->recording = sweep;
    VEC_FREE(&c->recorded);
    for (struct link *at = c->open.next; at != &c->open; at = at->next) {
        const struct blob_pin *const blob_pin = VV_CONTAINER(at, struct blob_pin, link);
        for (size_t i = 0; i < blob_pin->blobs.len; i++) record_locked(c, &blob_pin->blobs.at[i]);
    }
    pthread_mutex_unlock(&c->mu);
}

void blob_pins_freeze(struct blob_pins *c) {
    pthread_mutex_lock(&c->mu);
}

void blob_pins_thaw(struct blob_pins *c) {
    pthread_mutex_unlock(&c->mu);
}

int blob_pins_put_recorded(const struct blob_pins *c, uint64_t sweep, struct buf *out,
                           vv_error *err) {
    if (c->recording != sweep)
        return vv_fail(err, -ESTALE, "a member is new, or has stored too many blobs meanwhile");
    for (size_t i = 0; i < c->recorded.len; i++) {
        buf_put_u64(out, c->recorded.at[i].pack);
        buf_put_varint(out, c->recorded.at[i].record);
    }
    return buf_check(out, err);
}

void blob_pins_refuse(struct blob_pins *c, struct mark_bitmap *condemned) {
    c->marks = condemned;
    c->has_condemned = true;
}
