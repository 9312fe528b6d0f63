/* Follows deltas to their bases, which may be deltas too. Any thread may call anything. */
#pragma once

#include "region/blob/packs.h"

/* As packs_read, but *out is never a delta. */
int chain_read(struct packs *packs, const struct varve_blob *blob, struct buf *scratch,
               struct packed *out, vv_error *err);

/* Replaces the content of *out by a blob's bytes. */
int chain_read_bytes(struct packs *packs, const struct varve_blob *blob, struct buf *out,
                     vv_error *err);

/* Returns 1 if a delta may go on copying from this base, or 0 if not. */
typedef int base_filter(void *context, const struct varve_blob *base, vv_error *err);

/* Fills an empty delta with one for the same bytes. Where the filter refuses a base, what that is
 * made of takes its place: literal bytes, and copies from its own bases. It reads no other blob. */
int chain_rebase(struct packs *packs, const struct delta *d, base_filter *is_kept, void *context,
                 struct delta *out, vv_error *err);

/* Returns whether every record that the blob needs is there, as far as the indexes tell and, unless
 * it is NULL, `is_sound`. It reads deltas, and no whole blob. */
int chain_is_complete(struct packs *packs, const struct varve_blob *blob, base_filter *is_sound,
                      void *context, vv_error *err);

/* Packs a delta, and returns whether that is worth storing in place of a whole blob that is
 * `whole_bytes` long in a pack. If so, it has been read back as `bytes`. */
int chain_pack(struct packs *packs, const struct delta *d, vv_slice bytes, size_t whole_bytes,
               struct buf *scratch, struct packed *out, vv_error *err);

/* Adds the change that stores a blob whole. */
int chain_make_whole(struct packs *packs, const struct varve_blob *blob, record_changes *changes,
                     vv_error *err);
