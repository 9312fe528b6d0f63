/* All of a store's packs. Any thread may call anything but recover and close. */
#pragma once

#include "base/vec.h"
#include "region/blob/pack.h"

struct packs;

/* Borrows the env and the cache, and touches neither yet. */
int packs_new(struct env *env, struct cache *cache, uint64_t full_bytes, struct packs **out,
              vv_error *err);

/* Syncs and indexes the packs that a crash left unfinished. */
int packs_recover(struct packs *packs, vv_error *err);

/* In its place, for a store that is only read. */
int packs_measure(struct packs *packs, vv_error *err);

/* Call it before any use if other processes add and replace packs too. */
void packs_set_shared(struct packs *packs);

/* Finishes the open packs and frees. Call it after the log's last sync. Accepts NULL. */
void packs_close(struct packs *packs);

/* The blob can be read at once, and survives a power cut after the next packs_sync. */
int packs_append(struct packs *packs, const struct packed *payload, struct varve_blob *out,
                 vv_error *err);
int packs_sync(struct packs *packs, vv_error *err);

/* Reads and checks a blob without unpacking it, so it may give a delta. *out borrows from
 * `scratch`. */
int packs_read(struct packs *packs, const struct varve_blob *blob, struct buf *scratch,
               struct packed *out, vv_error *err);

/* Returns whether the blob can be read; an error if that cannot be told. */
int packs_is_sound(struct packs *packs, const struct varve_blob *blob, vv_error *err);

/* The same, but only as far as the pack's index tells. */
int packs_has(struct packs *packs, const struct varve_blob *blob, vv_error *err);

/* The same, and gives what the index has. */
int packs_find(struct packs *packs, const struct varve_blob *blob, struct pack_record *out,
               vv_error *err);

int packs_list(struct packs *packs, object_ids *out, vv_error *err);

/* Appends the packs that this process has yet to finish. */
int packs_list_open(struct packs *packs, object_ids *out, vv_error *err);

void packs_retire(struct packs *packs); /* The next sync finishes the pack that is being written. */
void packs_forget(struct packs *packs, uint64_t id); /* Another process has replaced it. */

/* Calls `use` on a pack, which may still be growing, and returns what that does. */
typedef int pack_user(void *context, const struct pack *p, vv_error *err);
int packs_use(struct packs *packs, uint64_t id, pack_user *use, void *context, vv_error *err);

/* The same, but after -EBADMSG it tries again, in case the pack was being replaced. */
int packs_use_current(struct packs *packs, uint64_t id, pack_user *use, void *context,
                      vv_error *err);

/* Calls `use` on each of these packs that has deltas, until one fails. A pack that cannot be opened
 * is given as its index has it, if it has one, and without an object. */
int packs_use_with_deltas(struct packs *packs, const object_ids *ids, pack_user *use, void *context,
                          vv_error *err);

/* As pack_rewrite. Records that are added meanwhile go by the filter too. It syncs all packs first,
 * since any may have a base. One call at a time. */
int packs_rewrite(struct packs *packs, uint64_t id, const struct pack_edit *edit, vv_error *err);

/* A pack that is replaced under its handle reads as damaged. So a read is tried again, and goes on
 * being tried for as long as this process replaces packs meanwhile. */
struct packs_retry {
    struct packs *packs;
    uint64_t rewrites;
    int left;
};

struct packs_retry packs_retry_begin(struct packs *packs);
bool packs_retry_again(struct packs_retry *r, uint64_t id, int status);

uint64_t packs_bytes(struct packs *packs);
struct cache *packs_cache(const struct packs *packs);
