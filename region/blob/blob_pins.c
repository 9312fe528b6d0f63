#include "region/blob/blob_pins.h"

enum {
    MAX_RECORDED = 1 << 20
};

void blob_pins_init(struct blob_pins *pins) {
    pthread_mutex_init(&pins->mu, NULL);
    list_init(&pins->open);
}

void blob_pins_destroy(struct blob_pins *pins) {
    VEC_FREE(&pins->recorded);
    pthread_mutex_destroy(&pins->mu);
}

void blob_pin_init(struct blob_pin *pin, struct blob_pins *pins) {
    *pin = (struct blob_pin){.pins = pins};
    list_init(&pin->link);
}

/* Returns whether the blob is safe from the sweep. */
static bool mark_locked(struct blob_pins *pins, const struct varve_blob *blob) {
    blob_mark *const mark = pins->marks ? mark_bitmap_find(pins->marks, blob) : NULL;
    if (mark && !pins->is_marking_done) *mark = MARK_NEEDED;
    return !mark || *mark == MARK_NEEDED;
}

static void record_locked(struct blob_pins *pins, const struct varve_blob *blob) {
    if (!pins->recording || (pins->recorded.len < MAX_RECORDED && VEC_PUSH(&pins->recorded, *blob)))
        return;
    pins->recording = 0;
    VEC_FREE(&pins->recorded);
}

int blob_pin_add(struct blob_pin *pin, const struct varve_blob *blob, vv_error *err) {
    struct blob_pins *const pins = pin->pins;
    pthread_mutex_lock(&pins->mu);
    int status = mark_locked(pins, blob);
    if (status > 0 && !VEC_PUSH(&pin->blobs, *blob)) status = vv_fail_memory(err);
    if (status > 0) record_locked(pins, blob);
    if (status > 0 && pin->blobs.len == 1) list_append(&pins->open, &pin->link);
    pthread_mutex_unlock(&pins->mu);
    return status;
}

void blob_pin_drop(struct blob_pin *pin) {
    if (pin->blobs.len == 0) return;
    pthread_mutex_lock(&pin->pins->mu);
    list_remove(&pin->link);
    pthread_mutex_unlock(&pin->pins->mu);
    VEC_FREE(&pin->blobs);
}

void blob_pins_begin_sweep(struct blob_pins *pins, struct mark_bitmap *marks) {
    pthread_mutex_lock(&pins->mu);
    pins->marks = marks;
    pins->is_marking_done = false;
    for (struct link *at = pins->open.next; at != &pins->open; at = at->next) {
        const struct blob_pin *const pin = VV_CONTAINER(at, struct blob_pin, link);
        for (size_t i = 0; i < pin->blobs.len; i++) (void)mark_locked(pins, &pin->blobs.at[i]);
    }
    pthread_mutex_unlock(&pins->mu);
}

void blob_pins_mark(struct blob_pins *pins, const struct varve_blob *blob) {
    pthread_mutex_lock(&pins->mu);
    (void)mark_locked(pins, blob);
    pthread_mutex_unlock(&pins->mu);
}

void blob_pins_end_marking(struct blob_pins *pins) {
    pthread_mutex_lock(&pins->mu);
    pins->is_marking_done = true;
    pthread_mutex_unlock(&pins->mu);
}

void blob_pins_end_sweep(struct blob_pins *pins) {
    pthread_mutex_lock(&pins->mu);
    pins->marks = NULL;
    pthread_mutex_unlock(&pins->mu);
}

void blob_pins_record(struct blob_pins *pins, uint64_t sweep) {
    pthread_mutex_lock(&pins->mu);
    pins->recording = sweep;
    VEC_FREE(&pins->recorded);
    for (struct link *at = pins->open.next; at != &pins->open; at = at->next) {
        const struct blob_pin *const pin = VV_CONTAINER(at, struct blob_pin, link);
        for (size_t i = 0; i < pin->blobs.len; i++) record_locked(pins, &pin->blobs.at[i]);
    }
    pthread_mutex_unlock(&pins->mu);
}

void blob_pins_lock(struct blob_pins *pins) {
    pthread_mutex_lock(&pins->mu);
}

void blob_pins_unlock(struct blob_pins *pins) {
    pthread_mutex_unlock(&pins->mu);
}

int blob_pins_put_recorded(const struct blob_pins *pins, uint64_t sweep, struct buf *out,
                           vv_error *err) {
    if (pins->recording != sweep)
        return vv_fail(err, -ESTALE, "a node is new, or has stored too many blobs meanwhile");
    for (size_t i = 0; i < pins->recorded.len; i++) {
        buf_put_u64(out, pins->recorded.at[i].pack);
        buf_put_varint(out, pins->recorded.at[i].record);
    }
    return buf_check(out, err);
}

void blob_pins_refuse(struct blob_pins *pins, struct mark_bitmap *sweep_set) {
    pins->marks = sweep_set;
    pins->is_marking_done = true;
}
