#include "region/blob/delta_chain.h"

#include <inttypes.h>

enum {
    ATTEMPTS = 4, /* The collector may move a delta off its base while that is being read. */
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
    uint32_t record;
    struct cache_item *item;
};

static int hold_base(void *context, const struct pack *p, vv_error *err) {
    struct holding *const h = context;
    const struct cache_key key = {object_fingerprint(p->object), h->record};
    h->item = cache_find(h->cache, key);
    if (h->item) return 0;
    struct cached_base *const b = calloc(1, sizeof *b);
    if (!b) return vv_fail_memory(err);
    b->item.destroy = destroy_base;
    const int status = load_base(p, h->record, b, err);
    if (status < 0)
        destroy_base(&b->item);
    else
        h->item = cache_add(h->cache, key, &b->item);
    return status;
}

/* ---- Rebasing ---- */

struct rebasing {
    struct packs *packs;
    base_filter *is_kept; /* NULL keeps none. */
    void *context;
    struct delta *out;
    uint32_t depth;
    vv_error *err;
};

static int follow(struct rebasing *r, const struct varve_blob *base, uint32_t from, uint32_t len);

/* NOLINTNEXTLINE(misc-no-recursion): DELTA_MAX_LEVEL bounds it. */
static int add_range(struct rebasing *r, const struct delta *d, uint32_t at, uint32_t len) {
    if (at > d->size || len > d->size - at)
        return vv_fail(r->err, -EBADMSG, "a delta reaches beyond its base");
    for (size_t i = delta_find_piece(d, at); len > 0; i++) {
        const struct delta_piece *const piece = &d->pieces.at[i];
        const uint32_t from = piece->from + (at - piece->at);
        const uint32_t part = VV_MIN(len, piece->at + piece->len - at);
        if (delta_is_literal(piece))
            delta_add_literal(r->out, slice_of(d->literals.ptr + from, part));
        else if (follow(r, &piece->base, from, part) < 0)
            return vv_error_code(r->err);
        at += part;
        len -= part;
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int follow(struct rebasing *r, const struct varve_blob *base, uint32_t from, uint32_t len) {
    const int is_kept = r->is_kept ? r->is_kept(r->context, base, r->err) : 0;
    if (is_kept > 0) delta_add_copy(r->out, base, from, len);
    if (is_kept != 0) return VV_MIN(is_kept, 0);
    if (r->depth == DELTA_MAX_LEVEL)
        return vv_fail(r->err, -EBADMSG, "a chain of deltas is too long");
    struct holding h = {.cache = packs_cache(r->packs), .record = base->record};
    if (packs_use_current(r->packs, base->pack, hold_base, &h, r->err) < 0) {
        if (r->err->code == -ENOENT) r->err->code = -EBADMSG; /* Removed under its handle. */
        return vv_error_code(r->err);
    }
    const struct delta *const d = &VV_CONTAINER(h.item, struct cached_base, item)->delta;
    r->depth++;
    const int status = add_range(r, d, from, len);
    r->depth--;
    /* Whoever has come to a blob's end seldom comes back, and a large file would fill the cache. */
    if (d->level == 0 && from + len == d->size) cache_forget(h.cache, h.item->key);
    cache_release(h.cache, h.item);
    return status;
}

int chain_rebase(struct packs *packs, const struct delta *d, base_filter *is_kept, void *context,
                 struct delta *out, vv_error *err) {
    out->level = d->level;
    struct rebasing r = {packs, is_kept, context, out, .err = err};
    return add_range(&r, d, 0, d->size) < 0 ? vv_error_code(err) : delta_check(out, err);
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
static int read_and_rebase(struct rebasing r, const struct varve_blob *blob, struct buf *scratch,
                           struct packed *payload) {
    for (int attempt = 1;; attempt++) {
        if (packs_read(r.packs, blob, scratch, payload, r.err) < 0) return vv_error_code(r.err);
        if (payload->codec != CODEC_DELTA) return 0;
        const int status = rebase_payload(r.packs, payload, r.is_kept, r.context, r.out, r.err);
        if (status == 0) return 1;
        if (status != -EBADMSG || attempt == ATTEMPTS)
            return vv_wrap(r.err, "%s: the delta in record %" PRIu32,
                           object_name(OBJECT_PACK, blob->pack).text, blob->record);
        delta_free(r.out);
        packs_doubt(r.packs, blob->pack);
    }
}

int chain_read(struct packs *packs, const struct varve_blob *blob, struct buf *scratch,
               struct packed *out, vv_error *err) {
    struct delta whole = {0};
    const int was_delta =
        read_and_rebase((struct rebasing){packs, .out = &whole, .err = err}, blob, scratch, out);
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
        status = read_and_rebase((struct rebasing){packs, is_whole, &c, &rebased, .err = err}, blob,
                                 &scratch, &(struct packed){0});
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
