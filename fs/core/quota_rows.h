/* The stored limits of quotas, and what counts toward the live limit. docs/reference/quotas.md has
 * the rules, and docs/format.md the layout. */
#pragma once

#include "base/vec.h"
#include "fs/core/rows.h"

struct quota_limits {
    uint64_t dir;
    uint64_t live_bytes; /* 0 for a directory without a quota. */
    uint64_t history_bytes;
};

typedef VEC(struct quota_limits) quota_list;

/* Appends the quotas whose directories exist at `as_of`, in order of id. The limits are always
 * those of the present. */
int quota_rows_load(const struct rows *rows, int64_t as_of, quota_list *out, vv_error *err);

/* It is durable when this returns. */
int quota_rows_store(const struct rows *rows, const struct quota_limits *limits, vv_error *err);

/* Even an inode without content counts a page, or empty files could fill the disk. */
static inline uint64_t quota_charge(uint64_t pages) {
    return VV_MAX(pages, 1) * FS_PAGE_BYTES;
}

/* Adds up the charges of all that is below a directory, whose time the caller pins. A file with
 * several names counts where rows_get_link finds it. */
int quota_count_live(const struct rows *rows, struct fs_ref dir, uint64_t *bytes, vv_error *err);
