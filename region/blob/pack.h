/* A pack is a file of blobs, each in a frame whose tag is its record number. A separate index file
 * saves readers from walking it, and holds nothing that the pack does not. */
#pragma once

#include <stdatomic.h>

#include "base/cache.h"
#include "base/env/object.h"

enum {
    PACK_MAX_RECORDS = 16384,
};

struct pack_record {
    uint32_t offset;
    uint32_t size; /* 0 if the record is missing. */
    uint32_t raw_size;
};

/* One thread at a time appends; any number may read meanwhile. */
struct pack {
    struct cache_item item; /* Its destroy function frees the pack. */
    uint64_t id;
    struct object *object;
    bool is_indexed; /* It had a sound index when it was opened. */
    _Atomic uint32_t count;
    struct pack_record records[];
};

int pack_create(struct env *env, struct pack **out, vv_error *err);

/* For reading. Walks the pack if its index is missing or damaged. */
int pack_open(struct env *env, uint64_t id, struct pack **out, vv_error *err);

/* The same for one that may have grown since it was opened. It walks only what is new. */
int pack_open_since(struct env *env, const struct pack *earlier, struct pack **out, vv_error *err);
void pack_free(struct pack *p); /* Accepts NULL. */

static inline bool pack_has(const struct pack *p, uint32_t record) {
    return record < p->count && p->records[record].size > 0;
}

bool pack_has_index(struct env *env, uint64_t id); /* Whether it has one that is sound. */
bool pack_is_full(const struct pack *p, uint64_t full_bytes);
int pack_append(struct pack *p, const struct packed *payload, struct varve_blob *out,
                vv_error *err);

/* Call it once the pack is complete and synced. Logs a failure, which costs only time. */
void pack_save_index(struct env *env, const struct pack *p);

/* Removes the index durably, which must come before the pack is replaced: a pack without an index
 * is walked, but a stale index would hide its records. */
int pack_remove_index(struct env *env, uint64_t id, vv_error *err);

/* Reads and checks a blob without unpacking it. *out borrows from `scratch`. */
int pack_read(const struct pack *p, const struct varve_blob *blob, struct buf *scratch,
              struct packed *out, vv_error *err);

typedef bool record_filter(const void *context, uint32_t record);

/* Replaces the stored pack by one with only some of its records, or removes it if none is kept. The
 * handle is then good only for closing. Gives the new size. */
int pack_shrink(struct env *env, const struct pack *p, record_filter *is_kept, const void *context,
                uint64_t *bytes, vv_error *err);

/* ---- Making one pack of two copies ---- */

/* Replaces a pack of a closed store by one, without an index, that has every record that is sound
 * in it, and the wanted records of the same pack in `replica`. Either pack may be missing, and
 * `replica` may be NULL. */
int pack_merge(struct env *env, struct env *replica, uint64_t id, record_filter *is_wanted,
               const void *context, vv_error *err);
