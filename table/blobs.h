/* Stores blobs with deduplication and compression, and reads them back. Any thread may call
 * anything. */
#pragma once

#include "base/thread_pool.h"
#include "region/blob/blob_pins.h"
#include "region/blob/packs.h"

/* Fast, but collisions can be made: it only says which blob is worth comparing. */
struct blob_hash {
    uint8_t bytes[16];
};

struct blobs {
    struct packs *packs;
    struct cache *cache;
    struct thread_pool *workers; /* NULL in a store without threads. */
    struct varve_table *index;   /* From a hash to a blob's name. */
    bool deduplicates;           /* Otherwise it neither reads nor writes the index. */
    int32_t compress_level;
    _Atomic uint32_t unshrunk;     /* Large blobs in a row that did not compress. */
    _Atomic uint32_t touched[64];  /* Hashes of the blobs of which a part has been read lately. */
    _Atomic bool has_pinned_delta; /* So the collector has one to make whole. It clears this. */
    bool is_keyed; /* In an encrypted store, where a hash must not confirm a guess. */
    struct cipher_key hash_key;
};

int blobs_open(struct varve *db, int32_t compress_level, bool has_threads, vv_error *err);
void blobs_close(struct blobs *b);

/* Returns whether the blob is sound and has exactly these bytes. */
int blobs_holds(const struct blobs *b, const struct varve_blob *blob, vv_slice bytes,
                vv_error *err);

/* A blob that is ready to be stored. Start it zeroed but for `bytes`, and free `scratch`
 * afterwards. */
struct prepared_blob {
    vv_slice bytes;
    struct blob_hash hash;
    /* 1 if `indexed` has these bytes, 0 if none has, or the error that `failure` describes. */
    int is_indexed;
    struct varve_blob indexed;
    struct packed payload; /* Unless it is indexed. */
    struct buf scratch;
    vv_error failure;
};

/* Hashes, looks up and compresses. This changes nothing, so several threads can prepare blobs at
 * once. */
void blobs_prepare(struct blobs *b, struct prepared_blob *prepared);

/* Returns 0 and a sound blob that has the prepared bytes, or 1 and a new one, whose row in the
 * index the caller must put. Either is pinned. */
int blobs_ensure(struct blobs *b, struct blob_pin *pin, struct prepared_blob *prepared,
                 struct varve_blob *out, vv_error *err);

/* Pins a blob, and returns whether it exists. */
int blobs_pin(struct blobs *b, struct blob_pin *pin, const struct varve_blob *blob, vv_error *err);
