/* Stores bytes once, and reads them back. Any thread may call anything. */
#ifndef VARVE_TABLE_BLOBS_H
#define VARVE_TABLE_BLOBS_H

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
    _Atomic uint32_t unshrunk;    /* Large blobs in a row that did not compress. */
    _Atomic uint32_t touched[64]; /* Marks of blobs of which a part has been read of late. */
    bool is_keyed; /* In an encrypted store, where a hash must not confirm a guess. */
    struct cipher_key hash_key;
};

int blobs_open(struct varve *db, int32_t compress_level, bool has_threads, vv_error *err);
void blobs_close(struct blobs *b);

/* Returns whether the blob is sound and has exactly these bytes. */
int blobs_holds(const struct blobs *b, const struct varve_blob *blob, vv_slice bytes,
                vv_error *err);

/* Bytes on their way to being a blob. Start it zeroed but for those, and free its scratch. */
struct prepared_blob {
    vv_slice bytes;
    struct blob_hash hash;
    int is_indexed; /* Or the error that `failure` describes. */
    struct varve_blob indexed;
    struct packed payload; /* Unless it is indexed. */
    struct buf scratch;
    vv_error failure;
};

/* All of the work that changes nothing: hashing, looking up and compressing. */
void blobs_prepare(struct blobs *b, struct prepared_blob *prepared);

/* Returns 0 and a sound blob that has the draft's bytes, or 1 and a new one, whose row in the index
 * is the caller's to put. Either is added to the claim. */
int blobs_ensure(struct blobs *b, struct blob_pin *pin, struct prepared_blob *prepared,
                 struct varve_blob *out, vv_error *err);

/* Returns whether the blob exists, and then has added it to the claim. */
int blobs_pin(const struct blobs *b, struct blob_pin *pin, const struct varve_blob *blob,
              vv_error *err);

#endif
