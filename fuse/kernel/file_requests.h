/* The handlers of requests that open, use and close the files and directories of the tree. */
#ifndef VARVE_FUSE_KERNEL_FILE_REQUESTS_H
#define VARVE_FUSE_KERNEL_FILE_REQUESTS_H

#include "fuse/kernel/mount_context.h"

void file_on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void file_on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                  struct fuse_file_info *file);
void file_on_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                   struct fuse_file_info *file);
void file_on_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t len,
                       struct fuse_file_info *file);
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

#endif
