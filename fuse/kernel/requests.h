/* The handlers of the kernel's requests. dispatch.c receives each request from libfuse, and passes
 * it on by the tree and the kind of node that it is about. */
#pragma once

#include <stdbool.h>

#include "fuse/kernel/libfuse.h"
#include "fuse/kernel/mount_context.h"

/* The handlers to give libfuse. The session's user data must be a struct mount_context. */
struct fuse_lowlevel_ops dispatch_handlers(void);

/* Serves a request that has been received, with tree_of as the tree that its node is in. */
void dispatch_request(struct mount_context *mnt, struct fuse_buf *request);

/* Gives the tree that one of the kernel's nodes is in, for branch_trees_release. */
int dispatch_find_tree(struct mount_context *mnt, uint64_t id, struct tree **out);

/* ---- Nodes outside .tables: tree_requests.c ---- */

extern const struct fuse_lowlevel_ops tree_handlers;

/* ---- Their open files and directories: file_requests.c ---- */

void file_on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void file_on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                  struct fuse_file_info *file);
void file_on_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                   struct fuse_file_info *file);
void file_on_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t len,
                       struct fuse_file_info *file);
/* Unlike the others, it gets `source` as the kernel gave it, since that may be in any tree. */
void file_on_copy_file_range(fuse_req_t req, fuse_ino_t source, off_t source_offset,
                             struct fuse_file_info *source_file, fuse_ino_t target,
                             off_t target_offset, struct fuse_file_info *target_file, size_t len,
                             int flags);
void file_on_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                   struct fuse_file_info *file);
void file_on_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void file_on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void file_on_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *file);
void file_on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void file_on_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                     struct fuse_file_info *file);
void file_on_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                         struct fuse_file_info *file);
void file_on_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);

/* Answers for a live file that has been opened, and with `created` gives its entry. */
void file_reply_live_open(fuse_req_t req, uint64_t id, const struct node *created,
                          struct fuse_file_info *file);

/* ---- Their extended attributes: xattr_requests.c ---- */

void xattr_on_get(fuse_req_t req, fuse_ino_t id, const char *name, size_t size);
void xattr_on_list(fuse_req_t req, fuse_ino_t id, size_t size);
void xattr_on_set(fuse_req_t req, fuse_ino_t id, const char *name, const char *value, size_t size,
                  int flags);
void xattr_on_remove(fuse_req_t req, fuse_ino_t id, const char *name);

/* ---- The ioctls of `varve run`, on any node: run_requests.c ---- */

void run_on_ioctl(fuse_req_t req, fuse_ino_t id, unsigned command, void *address,
                  struct fuse_file_info *file, unsigned flags, const void *in, size_t in_size,
                  size_t out_size);

/* ---- .varve/branches: branch_requests.c ---- */

/* Returns whether the name leads from one tree to another, and so has been answered. */
bool branch_on_lookup(fuse_req_t req, fuse_ino_t dir, const char *name);

int branch_requests_list(fuse_req_t req, uint64_t cookie, fs_entry_visitor *visit, void *context);

/* Whether the node is one of its symlinks, which the other two are for. */
bool branch_requests_have_link(fuse_req_t req, fuse_ino_t id);
void branch_on_link_getattr(fuse_req_t req, fuse_ino_t id);
void branch_on_readlink(fuse_req_t req, fuse_ino_t id);

/* ---- Nodes in .tables: table_requests.c ---- */

extern const struct fuse_lowlevel_ops table_handlers;

/* Whether looking this up leads from the tree into .tables. */
bool table_requests_enter(fuse_req_t req, fuse_ino_t dir, const char *name);
