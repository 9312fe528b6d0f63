/* One file's writes that are not yet committed, held as chunks with dirty pages. The caller holds
 * the inode's lock, and changes the stored content in no other way while the buffer exists. */
#pragma once

#include <stdatomic.h>

#include "fs/core/chunks.h"

struct write_buffer;

struct write_buffer_totals {
    atomic_size_t bytes; /* Of memory. */
    atomic_size_t dirty_pages;
};

/* The buffer's memory and dirty pages are counted in *totals. Returns NULL if there is no
 * memory. */
struct write_buffer *write_buffer_new(const struct rows *rows, const struct fs_attr *stored,
                                      struct write_buffer_totals *totals);
void write_buffer_free(struct write_buffer *b); /* Accepts NULL. */

size_t write_buffer_bytes(const struct write_buffer *b);
size_t write_buffer_dirty_pages(const struct write_buffer *b);

/* How many pages the last write_buffer_stage stored, which may be more than were dirty. */
size_t write_buffer_staged_pages(const struct write_buffer *b);

/* Gives `attr` the size and pages that the file has without these writes. */
void write_buffer_leave_out(const struct write_buffer *b, struct fs_attr *attr);

/* Gives how many pages a write to the span would add to the file. */
int write_buffer_count_holes(struct write_buffer *b, struct span span, uint64_t *pages,
                             vv_error *err);

/* Takes all of `data`, which is not empty, and updates the size and pages; or changes nothing. */
int write_buffer_write(struct write_buffer *b, uint64_t offset, vv_slice data, struct fs_attr *attr,
                       vv_error *err);

/* Asks that the chunk be stored without page cells, unless it has holes. */
int write_buffer_coalesce(struct write_buffer *b, uint64_t index, vv_error *err);

/* Lays the writes over `out`, which holds those bytes of the stored content. */
void write_buffer_overlay(const struct write_buffer *b, struct span wanted, uint8_t *out);

/* Adds the writes to the batch, and returns whether any became page cells. The buffer is unchanged,
 * so this can be repeated after a failed commit. */
bool write_buffer_stage(struct write_buffer *b, struct varve_batch *batch, uint64_t size);
