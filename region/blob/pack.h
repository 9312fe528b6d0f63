/* A pack is a file of blobs, each in a frame whose tag is its record number. A separate index file
 * saves readers from walking it, and losing that costs only time. */
#pragma once

#include <stdatomic.h>

#include "base/cache.h"
#include "base/env/object.h"
#include "region/blob/delta.h"

enum {
    PACK_MAX_RECORDS = 16384,
};

struct pack_record {
    uint32_t offset;
    uint32_t size; /* 0 if the record is missing. */
    uint32_t raw_size;
    uint32_t head; /* Of a delta: where its head is in `heads`. */
    uint8_t level; /* Of a delta. 0 for a whole blob. */
    bool is_tried; /* The collector has looked for a base, and found none worth having. */
};

/* One thread at a time appends; any number may read meanwhile. */
struct pack {
    struct cache_item item; /* Its destroy function frees the pack. */
    uint64_t id;
    struct object *object;
    bool is_indexed; /* It had a sound index when it was opened. */
    struct buf heads;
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

static inline struct varve_blob pack_blob(const struct pack *p, uint32_t record) {
    return (struct varve_blob){p->id, record,
                               pack_has(p, record) ? p->records[record].raw_size : 0};
}

vv_slice pack_delta_head(const struct pack *p, uint32_t record); /* Empty unless it is a delta. */

/* What the index says, as a pack that has no object. NULL if it cannot be had, for any reason. */
struct pack *pack_load_index(struct env *env, uint64_t id);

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

/* ---- Changing a pack ---- */

struct record_change {
    struct varve_blob blob;
    struct packed payload;
    uint8_t
        *storage; /* Of the payload. Without one, the record stays as it is, and counts as tried. */
};

typedef VEC(struct record_change) record_changes;

/* Copies the payload, which may be NULL. */
int record_changes_add(record_changes *changes, const struct varve_blob *blob,
                       const struct packed *payload, vv_error *err);
void record_changes_free(record_changes *changes);

typedef bool record_filter(const void *context, uint32_t record);

struct pack_edit {
    record_filter *is_kept; /* NULL keeps all. */
    const void *context;
    const struct record_change *changes; /* In order. Each gives the bytes that its record had. */
    size_t change_count;
};

/* Replaces the stored pack by an edited copy, or removes it if no record is kept. The handle is
 * then good only for closing. Gives the new size. */
int pack_rewrite(struct env *env, struct pack *p, const struct pack_edit *edit, uint64_t *bytes,
                 vv_error *err);

/* Replaces a pack of a closed store by one, without an index, that is made of the edit's changes,
 * every other record that is sound in it, and those that the edit keeps of the same pack in
 * `replica`. Either pack may be missing, and `replica` may be NULL. */
int pack_merge(struct env *env, struct env *replica, uint64_t id, const struct pack_edit *edit,
               vv_error *err);
