/* Answers to the kernel, and how long it may keep them. Where there is an `rc`, a negative one is
 * sent in place of the answer. */
#pragma once

#include "base/macros.h"
#include "fs/tables/table_files.h"
#include "fuse/kernel/libfuse.h"
#include "fuse/kernel/tree.h"

/* How long the kernel may keep the names and attributes of the past. */
#define PAST_CACHE_NS VV_NS_PER_S

void reply_status(fuse_req_t req, int rc);
void reply_attr(fuse_req_t req, int rc, const struct node *node);
void reply_entry(fuse_req_t req, int rc, const struct node *node);
void reply_target(fuse_req_t req, int rc, const char *target);

/* For a node of another tree than the request's. */
void reply_entry_in(fuse_req_t req, const struct tree *tree, int rc, const struct node *node);

/* In these two, `len` may be a negative errno. */
void reply_read(fuse_req_t req, const char *bytes, ssize_t len);
void reply_written(fuse_req_t req, int64_t len);

/* Says that a name is missing, and will be until the kernel makes it or is told. */
void reply_missing(fuse_req_t req);

/* Gives the kernel an open file, and with `created` its entry. Returns false if the caller has
 * given up meanwhile, so that no release will follow. */
bool reply_open(fuse_req_t req, const struct node *created, struct fuse_file_info *file);

enum listing_detail {
    LISTING_NAMES,
    LISTING_ATTRIBUTES,
};

/* `handle` is as for views_list. Its unlisted node comes first; see parent_lookups.h. */
void reply_listing(fuse_req_t req, uint64_t dir, struct view_handle *handle, uint64_t cookie,
                   size_t size, enum listing_detail detail);

/* Its entries have no nodes, whatever the detail. */
void reply_table_listing(fuse_req_t req, struct table_listing *listing, uint64_t cookie,
                         size_t size, enum listing_detail detail);
