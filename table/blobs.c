#include "table/blobs.h"

#include <stdlib.h>
#include <xxhash.h>

#include "region/blob/delta_chain.h"
#include "region/cell/cell.h"
#include "table/db.h"
#include "table/system_tables.h"

enum {
    SAMPLED_FROM_BYTES = 32 << 10,
    SAMPLE_PIECES = 16,
    SAMPLE_PIECE_BYTES = 256,
    TRIED_IN = 16, /* One in this many is compressed in any case, for what a sample cannot show. */
};

int blobs_open(struct varve *db, int32_t compress_level, bool has_threads, vv_error *err) {
    static const struct varve_family family = {
        .name = "blob", .block_bytes = 4 << 10, .uncompressed = true};
    struct blobs *const b = &db->blobs;
    *b = (struct blobs){.packs = db->packs, .cache = db->cache, .compress_level = compress_level};
    if (has_threads && (b->workers = thread_pool_new(THREAD_POOL_COMPUTES)) == NULL)
        return vv_fail_memory(err);
    b->is_keyed = db->env->key != NULL;
    if (b->is_keyed &&
        cipher_derive(db->env->key, slice_of_string("blob hashes"), &b->hash_key, err) < 0)
        return vv_error_code(err);
    return db_open_system_table(db, "varve.blobs", &family, &b->index, err);
}

void blobs_close(struct blobs *b) {
    thread_pool_free(b->workers);
    cipher_key_wipe(&b->hash_key);
}

static int hash_of(const struct blobs *b, vv_slice bytes, struct blob_hash *out, vv_error *err) {
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.ptr, bytes.len));
    struct cipher_key mac;
    if (b->is_keyed && cipher_derive(&b->hash_key, slice_of(&hash, sizeof hash), &mac, err) < 0)
        return vv_error_code(err);
    memcpy(out->bytes, b->is_keyed ? mac.bytes : hash.digest, sizeof out->bytes);
    return 0;
}

/* Unpacks the payload, if it needs that. It borrows from `storage`, before and after. */
static int make_raw(struct packed *payload, struct buf *storage, vv_error *err) {
    if (packed_is_raw(payload)) return 0;
    struct buf raw = {0};
    uint8_t *const space = buf_extend(&raw, payload->raw_size);
    const int status = space ? codec_unpack(payload, space, err) : vv_fail_memory(err);
    buf_free(storage);
    *storage = raw;
    *payload = packed_as_is(buf_slice(storage));
    return status;
}

int blobs_holds(const struct blobs *b, const struct varve_blob *blob, vv_slice bytes,
                vv_error *err) {
    struct buf scratch = {0};
    struct packed payload;
    int status = chain_read(b->packs, blob, &scratch, &payload, err);
    if (status == 0) status = make_raw(&payload, &scratch, err);
    if (status == 0) status = slice_equal(payload.bytes, bytes);
    buf_free(&scratch);
    return status == -EBADMSG ? 0 : status;
}

/* The index only saves space, so damage to it, or to the blob, means storing the bytes again. */
static int find(const struct blobs *b, struct prepared_blob *d, vv_error *err) {
    const struct varve_column column = {.row = slice_of(d->hash.bytes, sizeof d->hash.bytes)};
    struct varve_cell *cell = NULL;
    int found = varve_get(b->index, &column, VARVE_PRESENT, &cell, err);
    if (found > 0 && blob_name_get(cell->value, &d->indexed, err) < 0) found = vv_error_code(err);
    if (found > 0) found = blobs_holds(b, &d->indexed, d->bytes, err);
    varve_cell_free(cell);
    return found == -EBADMSG ? 0 : found;
}

static int sample_shrinks(struct prepared_blob *d, vv_error *err) {
    uint8_t sample[SAMPLE_PIECES * SAMPLE_PIECE_BYTES];
    for (size_t i = 0; i < SAMPLE_PIECES; i++)
        memcpy(sample + i * SAMPLE_PIECE_BYTES, d->bytes.ptr + i * (d->bytes.len / SAMPLE_PIECES),
               SAMPLE_PIECE_BYTES);
    struct packed packed;
    if (codec_pack(slice_of(sample, sizeof sample), 1, &d->scratch, &packed, err) < 0)
        return vv_error_code(err);
    return packed.codec != CODEC_NONE;
}

/* Finding that video does not compress takes longer than storing it. So once a blob has not, most
 * of the next are judged by a sample. */
static int compress(struct blobs *b, struct prepared_blob *d, vv_error *err) {
    const bool is_large = d->bytes.len >= SAMPLED_FROM_BYTES;
    const int is_promising = is_large && b->unshrunk % TRIED_IN != 0 ? sample_shrinks(d, err) : 1;
    const int32_t level = is_promising ? b->compress_level : VARVE_NO_COMPRESSION;
    if (is_promising < 0 || codec_pack(d->bytes, level, &d->scratch, &d->payload, err) < 0)
        return vv_error_code(err);
    if (d->payload.codec != CODEC_NONE)
        b->unshrunk = 0;
    else if (is_large && b->compress_level != VARVE_NO_COMPRESSION)
        b->unshrunk++;
    return 0;
}

void blobs_prepare(struct blobs *b, struct prepared_blob *d) {
    d->is_indexed = hash_of(b, d->bytes, &d->hash, &d->failure);
    if (d->is_indexed == 0 && b->deduplicates) d->is_indexed = find(b, d, &d->failure);
    if (d->is_indexed == 0) d->is_indexed = compress(b, d, &d->failure);
}

/* It pins before it looks: a sweep may have freed the blob before the pin, but cannot after. */
int blobs_pin(struct blobs *b, struct blob_pin *pin, const struct varve_blob *blob, vv_error *err) {
    struct pack_record record;
    int status = blob_pin_add(pin, blob, err);
    if (status > 0) status = packs_find(b->packs, blob, &record, err);
    if (status <= 0 || record.level == 0) return status;
    /* A sweep that was cut short may have freed its bases and left it. */
    b->has_pinned_delta = true;
    return chain_is_complete(b->packs, blob, NULL, NULL, err);
}

int blobs_ensure(struct blobs *b, struct blob_pin *pin, struct prepared_blob *d,
                 struct varve_blob *out, vv_error *err) {
    if (d->is_indexed < 0) return vv_fail_as(err, &d->failure);
    int status = 0;
    if (d->is_indexed) {
        *out = d->indexed;
        status = blobs_pin(b, pin, out, err);
        if (status != 0) return VV_MIN(status, 0);
        status = compress(b, d, err); /* A sweep has taken it meanwhile. */
    }
    /* Until a new blob is pinned, a sweep may take it for garbage. It is then stored again. */
    while (status == 0) {
        status = packs_append(b->packs, &d->payload, out, err);
        if (status == 0) status = blobs_pin(b, pin, out, err);
    }
    return status;
}

struct cached_blob {
    struct cache_item item;
    struct buf storage;
    const uint8_t *bytes; /* Within that. */
};

static void destroy_cached(struct cache_item *item) {
    struct cached_blob *const c = VV_CONTAINER(item, struct cached_blob, item);
    buf_free(&c->storage);
    free(c);
}

static struct cache_key key_of(const struct varve_blob *blob) {
    return (struct cache_key){blob->pack, (uint64_t)blob->size << 32 | blob->record};
}

/* On success, takes over `scratch`, from which the payload borrows. */
static int unpack_to_cache(struct blobs *b, const struct varve_blob *blob, struct packed *payload,
                           struct buf *scratch, struct cache_item **out, vv_error *err) {
    if (make_raw(payload, scratch, err) < 0) return vv_error_code(err);
    struct cached_blob *const c = malloc(sizeof *c);
    if (!c) return vv_fail_memory(err);
    *c = (struct cached_blob){
        .item = {.bytes = sizeof *c + scratch->capacity, .destroy = destroy_cached},
        .storage = *scratch,
        .bytes = payload->bytes.ptr};
    *scratch = (struct buf){0};
    *out = cache_add(b->cache, key_of(blob), &c->item);
    return 0;
}

int system_tables_prefetch_blob(struct varve *db, const struct varve_blob *blob, vv_error *err) {
    db = system_store(db);
    struct cache_item *item = cache_find(db->cache, key_of(blob));
    struct buf scratch = {0};
    struct packed payload;
    int status = 0;
    if (!item && (status = chain_read(db->packs, blob, &scratch, &payload, err)) == 0)
        status = unpack_to_cache(&db->blobs, blob, &payload, &scratch, &item, err);
    if (item) cache_release(db->cache, item);
    buf_free(&scratch);
    return status;
}

static bool is_touched_again(struct blobs *b, const struct varve_blob *blob) {
    const uint32_t mark = (uint32_t)blob->pack + blob->record;
    return atomic_exchange(&b->touched[mark % VV_COUNT(b->touched)], mark) == mark;
}

struct blob_part {
    const struct varve_blob *blob;
    uint32_t offset;
    uint32_t len;
    void *out;
};

/* Either fills the part, or caches the blob and gives that. Whoever reads all of a blob seldom
 * comes back, and an uncompressed one is cheap to fetch again, so neither is cached at first. */
static int fetch(struct blobs *b, const struct blob_part *part, struct cache_item **item,
                 vv_error *err) {
    struct buf scratch = {0};
    struct packed payload;
    int status = chain_read(b->packs, part->blob, &scratch, &payload, err);
    if (status == 0 && part->len == part->blob->size)
        status = codec_unpack(&payload, part->out, err);
    else if (status == 0 && packed_is_raw(&payload) && !is_touched_again(b, part->blob))
        memcpy(part->out, payload.bytes.ptr + part->offset, part->len);
    else if (status == 0)
        status = unpack_to_cache(b, part->blob, &payload, &scratch, item, err);
    buf_free(&scratch);
    return status;
}

int embedded_blob_read(struct varve *db, const struct varve_blob *blob, uint32_t offset,
                       uint32_t len, void *out, vv_error *err) {
    if (blob->size > VARVE_MAX_VALUE || offset > blob->size || len > blob->size - offset)
        return vv_fail(err, -EINVAL, "%u bytes from byte %u do not lie within a blob of %u", len,
                       offset, blob->size);
    if (len == 0) return 0;
    struct cache_item *item = cache_find(db->cache, key_of(blob));
    if (!item && fetch(&db->blobs, &(struct blob_part){blob, offset, len, out}, &item, err) < 0)
        return vv_error_code(err);
    if (!item) return 0;
    memcpy(out, VV_CONTAINER(item, struct cached_blob, item)->bytes + offset, len);
    if (len == blob->size) cache_forget(db->cache, key_of(blob));
    cache_release(db->cache, item);
    return 0;
}
