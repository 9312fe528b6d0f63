#include "region/blob/delta_match.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

enum {
    WINDOW_BYTES = 16, /* The shortest match. */
    MIN_STRIDE = 4,
    MAX_INDEX_BITS = 20,
    /* The rolling hash forgets a byte after 32 more, and one place in 64 is an anchor. */
    ROLL_BITS = 2,
    ANCHOR_BITS = 6,
    MIN_ANCHOR_GAP = 8, /* Or a run of one byte could be all anchors. */
};

/* A hash table of some of the base's windows. */
struct matcher {
    const struct varve_blob *base;
    vv_slice bytes;
    size_t min_len;
    uint32_t *offsets;
    unsigned bits;
};

static uint32_t *slot_of(const struct matcher *m, const uint8_t *window) {
    uint64_t halves[2];
    memcpy(halves, window, WINDOW_BYTES);
    const uint64_t hash = (halves[0] * GOLDEN_RATIO + halves[1]) * GOLDEN_RATIO;
    return &m->offsets[hash >> (64 - m->bits)];
}

/* It goes backwards, so that the first of equal windows stays: that one has the longest match. */
static bool index_base(struct matcher *m) {
    for (m->bits = 1; m->bits < MAX_INDEX_BITS && (size_t)2 << m->bits < m->bytes.len;) m->bits++;
    m->offsets = calloc((size_t)1 << m->bits, sizeof *m->offsets);
    if (!m->offsets || m->bytes.len < WINDOW_BYTES) return m->offsets != NULL;
    const size_t stride = VV_MAX(MIN_STRIDE, m->bytes.len >> m->bits);
    for (size_t i = (m->bytes.len - WINDOW_BYTES) / stride + 1; i-- > 0;)
        *slot_of(m, m->bytes.ptr + i * stride) = (uint32_t)(i * stride);
    return true;
}

static size_t count_equal(vv_slice a, vv_slice b) {
    const size_t most = VV_MIN(a.len, b.len);
    size_t len = 0;
    while (len + WINDOW_BYTES <= most && memcmp(a.ptr + len, b.ptr + len, WINDOW_BYTES) == 0)
        len += WINDOW_BYTES;
    return len + slice_shared_len(slice_from(a, len), slice_from(b, len));
}

struct match {
    size_t at;
    size_t from;
    size_t len;
};

/* The match that the window at `at` leads to, grown in both directions. Its length may be 0. */
static struct match match_at(const struct matcher *m, vv_slice bytes, size_t at) {
    struct match found = {at, *slot_of(m, bytes.ptr + at), 0};
    if (memcmp(bytes.ptr + at, m->bytes.ptr + found.from, WINDOW_BYTES) != 0) return found;
    found.len = count_equal(slice_from(bytes, at), slice_from(m->bytes, found.from));
    while (found.at > 0 && found.from > 0 &&
           bytes.ptr[found.at - 1] == m->bytes.ptr[found.from - 1])
        found = (struct match){found.at - 1, found.from - 1, found.len + 1};
    return found;
}

typedef VEC(struct match) match_list;

/* Text repeats itself, so a short match often comes before the long one is noticed. That then
 * grows back over it. */
static bool add_match(match_list *matches, struct match next) {
    while (matches->len > 0 && matches->at[matches->len - 1].at + WINDOW_BYTES > next.at)
        matches->len--;
    if (matches->len > 0) {
        struct match *const last = &matches->at[matches->len - 1];
        last->len = VV_MIN(last->len, next.at - last->at);
    }
    return VEC_PUSH(matches, next);
}

static bool match_literal(const struct matcher *m, vv_slice bytes, struct delta *out) {
    match_list matches = {0};
    bool has_memory = true;
    for (size_t at = 0; has_memory && at + WINDOW_BYTES <= bytes.len;) {
        const struct match found = match_at(m, bytes, at);
        if (found.len > 0) has_memory = add_match(&matches, found);
        at = found.len > 0 ? found.at + found.len : at + 1;
    }
    size_t done = 0;
    for (size_t i = 0; i < matches.len; i++) {
        const struct match *const match = &matches.at[i];
        const bool is_at_an_end = match->from == 0 || match->from + match->len == m->bytes.len;
        if (match->len < m->min_len && !is_at_an_end) continue;
        delta_add_literal(out, slice_of(bytes.ptr + done, match->at - done));
        delta_add_copy(out, m->base, (uint32_t)match->from, (uint32_t)match->len);
        done = match->at + match->len;
    }
    delta_add_literal(out, slice_from(bytes, done));
    VEC_FREE(&matches);
    return has_memory;
}

int delta_match(const struct delta *d, const struct varve_blob *base, vv_slice base_bytes,
                size_t min_len, struct delta *out, vv_error *err) {
    struct matcher m = {.base = base, .bytes = base_bytes, .min_len = min_len};
    bool has_memory = index_base(&m);
    out->level = d->level;
    for (size_t i = 0; has_memory && i < d->pieces.len; i++) {
        const struct delta_piece *const piece = &d->pieces.at[i];
        if (!delta_is_literal(piece))
            delta_add_copy(out, &piece->base, piece->from, piece->len);
        else if (base_bytes.len < WINDOW_BYTES)
            delta_add_literal(out, slice_of(d->literals.ptr + piece->from, piece->len));
        else
            has_memory =
                match_literal(&m, slice_of(d->literals.ptr + piece->from, piece->len), out);
    }
    free(m.offsets);
    return has_memory ? delta_check(out, err) : vv_fail_memory(err);
}

/* ---- Sketches ---- */

bool anchors_find(vv_slice bytes, anchor_list *out) {
    out->len = 0;
    uint64_t rolling = 0;
    for (size_t at = 0, next = 0; at < bytes.len; at++) {
        rolling = (rolling << ROLL_BITS) + (bytes.ptr[at] + UINT64_C(1)) * GOLDEN_RATIO;
        const uint64_t hash = rolling * GOLDEN_RATIO;
        if (hash >> (64 - ANCHOR_BITS) != 0 || at < next) continue;
        const struct anchor anchor = {(uint32_t)at, (uint32_t)(hash >> (32 - ANCHOR_BITS))};
        if (!VEC_PUSH(out, anchor)) return false;
        next = at + MIN_ANCHOR_GAP;
    }
    return true;
}

size_t anchors_sketch(const anchor_list *anchors, uint32_t out[SKETCH_HASHES]) {
    /* The hash of an anchor at the very start lacks the bytes before the blob. */
    size_t first = 0;
    while (first < anchors->len && anchors->at[first].at < 64 / ROLL_BITS) first++;
    const size_t usable = anchors->len - first;
    const size_t count = VV_MIN(usable, SKETCH_HASHES);
    for (size_t i = 0; i < count; i++)
        out[i] = anchors->at[first + i * (usable - 1) / VV_MAX(count - 1, 1)].hash;
    return count;
}
