#include "region/blob/delta_chain.h"

#include <inttypes.h>

enum {
    WHOLE_COMPRESS_LEVEL = 3,
    MIN_SAVING_IN = 4, /* A delta must save one part in this many. */
};

/* ---- Bases in the cache. They go by their pack's fingerprint and not by its name, so that none
 * outlasts the replacing of its pack. ---- */

struct cached_base {
    struct cache_item item;
    struct delta delta; /* Of a whole blob, one literal piece at level 0. */
};

static void destroy_base(struct cache_item *item) {
    struct cached_base *const b = VV_CONTAINER(item, struct cached_base, item);
    delta_free(&b->delta);
    free(b);
}

/* Takes over `scratch` if the payload, which borrows from that, needs no unpacking. */
static int unpack_whole(const struct packed *payload, struct buf *scratch, struct delta *out,
                        vv_error *err) {
    struct delta_piece all = {.len = payload->raw_size};
    out->size = payload->raw_size;
    if (packed_is_raw(payload)) {
        all.from = (uint32_t)(payload->bytes.ptr - scratch->ptr);
        out->literals = *scratch;
        *scratch = (struct buf){0};
    } else if (!buf_extend(&out->literals, out->size)) {
        return vv_fail_memory(err);
    } else if (codec_unpack(payload, out->literals.ptr, err) < 0) {
        return vv_error_code(err);
    }
    return VEC_PUSH(&out->pieces, all) ? 0 : vv_fail_memory(err);
}

static int load_base(const struct pack *p, uint32_t record, struct cached_base *out,
                     vv_error *err) {
    const struct varve_blob blob = pack_blob(p, record);
    struct delta *const d = &out->delta;
    struct buf scratch = {0};
    struct packed payload;
    int status = pack_read(p, &blob, &scratch, &payload, err);
    if (status == 0)
        status = payload.codec == CODEC_DELTA ? delta_unpack(&payload, d, err)
                                              : unpack_whole(&payload, &scratch, d, err);
    buf_free(&scratch);
    out->item.bytes =
        sizeof *out + d->literals.capacity + d->pieces.capacity * sizeof *d->pieces.at;
    return status;
}

struct holding {
    struct cache *cache;
    struct varve_blob base; /* Zeroed while it is about none. */
    bool wants_whole;       /* Otherwise a whole blob is not read, and `item` stays NULL. */
    struct cache_item *item;
};

static int hold_base(void *context, const struct pack *p, vv_error *err) {
    struct holding *const h = context;
    const uint32_t record = h->base.record;
    if (!h->wants_whole && pack_has(p, record) && p->records[record].level == 0) return 0;
    const struct cache_key key = {object_fingerprint(p->object), record};
    h->item = cache_find(h->cache, key);
    if (h->item) return 0;
    struct cached_base *const b = calloc(1, sizeof *b);
    if (!b) return vv_fail_memory(err);
    b->item.destroy = destroy_base;
    const int status = load_base(p, record, b, err);
    if (status < 0)
        destroy_base(&b->item);
    else
        h->item = cache_add(h->cache, key, &b->item);
    return status;
}

static void let_go(struct holding *h) {
    if (h->item) cache_release(h->cache, h->item);
    h->item = NULL;
    h->base = (struct varve_blob){0};
}

/* ---- Rebasing. It goes down one level at a time for all ranges together, since those that one
 * delta has cut apart mostly join up again in the next. ---- */

struct range {
    enum {
        RANGE_LITERAL,
        RANGE_UNKNOWN,
        RANGE_KEPT,  /* Of a base that the filter keeps. */
        RANGE_WHOLE, /* Of a whole blob that it does not. */
    } kind;
    uint32_t from;
    uint32_t len;
    struct varve_blob base;
};

typedef VEC(struct range) range_list;

struct rebasing {
    struct packs *packs;
    base_filter *is_kept; /* NULL keeps none. */
    void *context;
    range_list ranges;
    struct buf literals;
    bool has_unknown;
    struct holding held;
    struct cache_key finished; /* The last base that has been copied to its end. */
};

static void add_range(struct rebasing *r, struct range next) {
    r->has_unknown |= next.kind == RANGE_UNKNOWN;
    VV_ASSERT(r->ranges.at || r->ranges.capacity == 0);
    struct range *const last = r->ranges.len ? &r->ranges.at[r->ranges.len - 1] : NULL;
    if (last && last->kind == next.kind && blob_compare(&last->base, &next.base) == 0 &&
        last->from + last->len == next.from)
        last->len += next.len;
    else if (!VEC_PUSH(&r->ranges, next))
        r->literals.failed = true;
}

static int check_within(const struct delta *d, uint32_t at, uint32_t len, vv_error *err) {
    if (at <= d->size && len <= d->size - at) return 0;
    return vv_fail(err, -EBADMSG, "a delta reaches beyond its base");
}

static int add_pieces(struct rebasing *r, const struct delta *d, uint32_t at, uint32_t len,
                      vv_error *err) {
    if (check_within(d, at, len, err) < 0) return vv_error_code(err);
    for (size_t i = delta_find_piece(d, at); len > 0; i++) {
        const struct delta_piece *const piece = &d->pieces.at[i];
        const uint32_t from = piece->from + (at - piece->at);
        const uint32_t part = VV_MIN(len, piece->at + piece->len - at);
        if (delta_is_literal(piece)) {
            add_range(r, (struct range){RANGE_LITERAL, (uint32_t)r->literals.len, .len = part});
            buf_put(&r->literals, slice_of(d->literals.ptr + from, part));
        } else {
            add_range(r, (struct range){RANGE_UNKNOWN, from, part, piece->base});
        }
        at += part;
        len -= part;
    }
    return buf_check(&r->literals, err);
}

/* The result is good until the next call. It is NULL for a whole blob that is not wanted. */
static int get_base(struct rebasing *r, const struct varve_blob *base, const struct delta **out,
                    vv_error *err) {
    struct holding *const h = &r->held;
    if (blob_compare(&h->base, base) != 0) {
        let_go(h);
        h->base = *base;
        if (packs_use_current(r->packs, base->pack, hold_base, h, err) < 0) {
            if (err->code == -ENOENT) err->code = -EBADMSG; /* Removed under its handle. */
            return vv_error_code(err);
        }
    }
    *out = h->item ? &VV_CONTAINER(h->item, struct cached_base, item)->delta : NULL;
    return 0;
}

/* Whoever has come to a base's end seldom comes back, and a large file would fill the cache. */
static void note_use(struct rebasing *r, const struct delta *base, const struct range *range) {
    if (range->from + range->len == base->size) r->finished = r->held.item->key;
}

static void forget_finished(struct rebasing *r) {
    if (r->finished.object) cache_forget(r->held.cache, r->finished);
    r->finished.object = 0;
}

static int follow(struct rebasing *r, struct range range, uint32_t depth, vv_error *err) {
    const struct delta *base = NULL;
    if (range.kind == RANGE_UNKNOWN) {
        const int is_kept = r->is_kept ? r->is_kept(r->context, &range.base, err) : 0;
        if (is_kept < 0 || (!is_kept && get_base(r, &range.base, &base, err) < 0))
            return vv_error_code(err);
        range.kind = is_kept ? RANGE_KEPT : RANGE_WHOLE;
    }
    if (!base) {
        add_range(r, range);
        return buf_check(&r->literals, err);
    }
    if (depth >= DELTA_MAX_LEVEL) return vv_fail(err, -EBADMSG, "a chain of deltas is too long");
    note_use(r, base, &range);
    return add_pieces(r, base, range.from, range.len, err);
}

static int descend(struct rebasing *r, uint32_t depth, vv_error *err) {
    range_list above = r->ranges;
    r->ranges = (range_list){0};
    r->has_unknown = false;
    int status = 0;
    for (size_t i = 0; status == 0 && i < above.len; i++)
        status = follow(r, above.at[i], depth, err);
    VEC_FREE(&above);
    forget_finished(r);
    return status;
}

static int put_whole(struct rebasing *r, const struct range *range, struct delta *out,
                     vv_error *err) {
    const struct delta *base = NULL;
    if (get_base(r, &range->base, &base, err) < 0) return vv_error_code(err);
    if (!base || base->level > 0) return vv_fail(err, -EBADMSG, "a base has changed meanwhile");
    if (check_within(base, range->from, range->len, err) < 0) return vv_error_code(err);
    const uint8_t *const bytes = base->literals.ptr + base->pieces.at[0].from;
    delta_add_literal(out, slice_of(bytes + range->from, range->len));
    note_use(r, base, range);
    return 0;
}

static int put_ranges(struct rebasing *r, struct delta *out, vv_error *err) {
    let_go(&r->held);
    r->held.wants_whole = true;
    for (size_t i = 0; i < r->ranges.len; i++) {
        const struct range *const range = &r->ranges.at[i];
        if (range->kind == RANGE_LITERAL)
            delta_add_literal(out, slice_of(r->literals.ptr + range->from, range->len));
        else if (range->kind == RANGE_KEPT)
            delta_add_copy(out, &range->base, range->from, range->len);
        else if (put_whole(r, range, out, err) < 0)
            return vv_error_code(err);
    }
    forget_finished(r);
    return delta_check(out, err);
}

int chain_rebase(struct packs *packs, const struct delta *d, base_filter *is_kept, void *context,
                 struct delta *out, vv_error *err) {
    out->level = d->level;
    struct rebasing r = {packs, is_kept, context, .held.cache = packs_cache(packs)};
    int status = add_pieces(&r, d, 0, d->size, err);
    for (uint32_t depth = 0; status == 0 && r.has_unknown; depth++)
        status = descend(&r, depth, err);
    if (status == 0) status = put_ranges(&r, out, err);
    let_go(&r.held);
    VEC_FREE(&r.ranges);
    buf_free(&r.literals);
    return status;
}

static int rebase_payload(struct packs *packs, const struct packed *payload, base_filter *is_kept,
                          void *context, struct delta *out, vv_error *err) {
    struct delta d = {0};
    int status = delta_unpack(payload, &d, err);
    if (status == 0 && !is_kept && buf_extend(&out->literals, d.size)) out->literals.len = 0;
    if (status == 0) status = chain_rebase(packs, &d, is_kept, context, out, err);
    delta_free(&d);
    return status;
}

/* ---- Reading ---- */

/* Reads a record. If that is a delta, it rebases it into the empty *rebased, and returns 1. */
static int read_and_rebase(struct packs *packs, const struct varve_blob *blob, base_filter *is_kept,
                           void *context, struct buf *scratch, struct packed *payload,
                           struct delta *rebased, vv_error *err) {
    /* The collector may move the delta off its base while that is being read. */
    for (struct packs_retry retry = packs_retry_begin(packs);;) {
        if (packs_read(packs, blob, scratch, payload, err) < 0) return vv_error_code(err);
        if (payload->codec != CODEC_DELTA) return 0;
        const int status = rebase_payload(packs, payload, is_kept, context, rebased, err);
        if (status == 0) return 1;
        if (!packs_retry_again(&retry, blob->pack, status))
            return vv_wrap(err, "%s: the delta in record %" PRIu32,
                           object_name(OBJECT_PACK, blob->pack).text, blob->record);
        delta_free(rebased);
    }
}

int chain_read(struct packs *packs, const struct varve_blob *blob, struct buf *scratch,
               struct packed *out, vv_error *err) {
    struct delta whole = {0};
    const int was_delta = read_and_rebase(packs, blob, NULL, NULL, scratch, out, &whole, err);
    if (was_delta > 0) {
        buf_free(scratch);
        *scratch = whole.literals;
        whole.literals = (struct buf){0};
        *out = packed_as_is(buf_slice(scratch));
    }
    delta_free(&whole);
    return VV_MIN(was_delta, 0);
}

int chain_read_bytes(struct packs *packs, const struct varve_blob *blob, struct buf *out,
                     vv_error *err) {
    struct buf scratch = {0};
    struct packed payload;
    int status = chain_read(packs, blob, &scratch, &payload, err);
    buf_clear(out);
    if (status == 0)
        status = buf_extend(out, payload.raw_size) ? codec_unpack(&payload, out->ptr, err)
                                                   : vv_fail_memory(err);
    buf_free(&scratch);
    return status;
}

/* ---- Checking ---- */

struct checking {
    struct packs *packs;
    base_filter *is_sound;
    void *context;
};

/* -EBADMSG unless it is there, and sound. */
static int is_whole(void *context, const struct varve_blob *blob, vv_error *err) {
    const struct checking *const c = context;
    struct pack_record record;
    int status = packs_find(c->packs, blob, &record, err);
    if (status > 0 && c->is_sound) status = c->is_sound(c->context, blob, err);
    if (status == 0) return vv_fail(err, -EBADMSG, "a base is missing or damaged");
    return status < 0 ? status : record.level == 0;
}

int chain_is_complete(struct packs *packs, const struct varve_blob *blob, base_filter *is_sound,
                      void *context, vv_error *err) {
    struct checking c = {packs, is_sound, context};
    int status = is_whole(&c, blob, err);
    if (status == 0) {
        struct delta rebased = {0};
        struct buf scratch = {0};
        status = read_and_rebase(packs, blob, is_whole, &c, &scratch, &(struct packed){0}, &rebased,
                                 err);
        buf_free(&scratch);
        delta_free(&rebased);
    }
    return status == -EBADMSG ? 0 : status < 0 ? status : 1;
}

/* ---- Storing ---- */

int chain_pack(struct packs *packs, const struct delta *d, vv_slice bytes, size_t whole_bytes,
               struct buf *scratch, struct packed *out, vv_error *err) {
    if (d->literals.len == d->size) return 0;
    if (delta_pack(d, scratch, out, err) < 0) return vv_error_code(err);
    if (out->bytes.len > VV_MIN(whole_bytes - whole_bytes / MIN_SAVING_IN, d->size)) return 0;
    /* It is about to replace the only copy. */
    struct delta whole = {0};
    int status = rebase_payload(packs, out, NULL, NULL, &whole, err);
    if (status == 0 && !slice_equal(buf_slice(&whole.literals), bytes))
        status = vv_fail(err, -EIO, "a new delta does not read back as it should");
    delta_free(&whole);
    return status < 0 ? status : 1;
}

int chain_make_whole(struct packs *packs, const struct varve_blob *blob, record_changes *changes,
                     vv_error *err) {
    struct buf bytes = {0};
    struct buf scratch = {0};
    struct packed payload;
    int status = chain_read_bytes(packs, blob, &bytes, err);
    if (status == 0)
        status = codec_pack(buf_slice(&bytes), WHOLE_COMPRESS_LEVEL, &scratch, &payload, err);
    if (status == 0) status = record_changes_add(changes, blob, &payload, err);
    buf_free(&bytes);
    buf_free(&scratch);
    return status;
}
