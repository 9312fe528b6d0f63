/* Requests that open, read, write and close the files and directories outside .tables. */
#include <stdlib.h>
#include <unistd.h>

#include "fs/core/copy_range.h"
#include "fuse/kernel/branch_trees.h"
#include "fuse/kernel/caller.h"
#include "fuse/kernel/loop.h"
#include "fuse/kernel/mappings.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"

/* Fits the reply's 32 bits, and is whole chunks, so that the next request can share chunks too. */
#define MAX_COPY_BYTES (2048 * VV_MIB)

/* A write this large is slow to commit, and may have to wait for the commit of the one before. */
#define BULK_WRITE_BYTES (128 * VV_KIB)

/* Among the flags of an open for execve. */
#define KERNEL_FMODE_EXEC 0x20

/* ---- Files ---- */

/* All that we keep about an open live file fits in the kernel's handle. */
struct live_handle {
    struct sender opened_by;
    bool is_uncached;
    uint32_t opener; /* What fs_note_opener gave. */
};

enum {
    THREAD_BITS = 22, /* Linux has no higher ids. */
    UNCACHED_SHIFT = THREAD_BITS,
    OPENER_SHIFT = UNCACHED_SHIFT + 1,
    UID_SHIFT = OPENER_SHIFT + FS_OPENER_BITS,
};

_Static_assert(UID_SHIFT == 32, "a uid needs the upper half");

static uint64_t pack_handle(struct live_handle h) {
    return (uint64_t)h.opened_by.uid << UID_SHIFT | (uint64_t)h.opener << OPENER_SHIFT |
           (uint64_t)h.is_uncached << UNCACHED_SHIFT | (uint64_t)h.opened_by.thread;
}

static struct live_handle live_handle_of(const struct fuse_file_info *file) {
    const uint32_t low = (uint32_t)file->fh;
    return (struct live_handle){
        .opened_by = {(uint32_t)(file->fh >> UID_SHIFT), (pid_t)(low % (1U << THREAD_BITS))},
        .is_uncached = low >> UNCACHED_SHIFT & 1,
        .opener = low >> OPENER_SHIFT};
}

/* Returns false if the kernel will send no release. */
static bool answer_open(fuse_req_t req, uint64_t id, const struct node *created,
                        struct fuse_file_info *file) {
    struct prefill *const prefill = context_of(req)->prefill;
    const uint64_t kernel_id = tree_kernel_id(tree_of(req), id);
    prefill_open(req, id, file);
    if (reply_open(req, created, file)) return true;
    prefill_release(prefill, kernel_id);
    return false;
}

static bool may_write(const struct fuse_file_info *file) {
    return (file->flags & O_ACCMODE) != O_RDONLY;
}

static void release_live(struct fs *fs, uint64_t id, const struct fuse_file_info *file) {
    if (may_write(file)) fs_remove_writer(fs, id);
    fs_forget_opener(fs, id, live_handle_of(file).opener);
    fs_release(fs, id);
}

/* Only a file that is open for both reading and writing can be mapped for writing. */
void file_reply_live_open(fuse_req_t req, uint64_t id, const struct node *created,
                          struct fuse_file_info *file) {
    struct fs *const fs = fs_of(req); /* A reply frees the request. */
    file->keep_cache =
        !fs_is_follower(fs) && ((file->flags & O_ACCMODE) != O_RDWR || !fs_allow_mapping(fs, id));
    /* Filling the kernel's cache costs as much as all the rest of a large write. */
    file->direct_io = context_of(req)->may_bypass_cache &&
                      (file->flags & (O_ACCMODE | O_DIRECT)) == O_WRONLY &&
                      !fs_may_be_mapped(fs, id);
    const bool may_map = (file->flags & O_ACCMODE) == O_RDWR && prepare_change(req, id) == 0;
    file->fh = pack_handle((struct live_handle){sender_of(req), file->direct_io,
                                                may_map ? fs_note_opener(fs, id) : 0});
    if (may_write(file)) fs_add_writer(fs, id);
    if (!answer_open(req, id, created, file)) release_live(fs, id, file);
}

static int rights_to_read(const struct fuse_file_info *file) {
    if (file->flags & KERNEL_FMODE_EXEC) return X_OK;
    return (file->flags & O_ACCMODE) == O_WRONLY ? F_OK : R_OK;
}

static void open_with_handle(fuse_req_t req, uint64_t id, mode_t type, uint64_t unlisted,
                             struct fuse_file_info *file) {
    struct views *const views = views_of(req);
    struct view_handle *handle = NULL;
    const int rc = views_open_node(views, caller_of(req), id, rights_to_read(file), &handle);
    if (rc < 0) {
        reply_status(req, rc);
        return;
    }
    handle->unlisted = unlisted;
    file->fh = (uintptr_t)handle;
    file->keep_cache = true;
    const bool is_open =
        S_ISREG(type) ? answer_open(req, id, NULL, file) : reply_open(req, NULL, file);
    if (!is_open) handles_close(views_handles(views), handle);
}

void file_on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    if (!is_live(req, id) && (file->flags & O_ACCMODE) == O_RDONLY) {
        open_with_handle(req, id, S_IFREG, 0, file);
        return;
    }
    int rc = is_live(req, id) ? check_inherited(req, id, rights_to_read(file)) : -EROFS;
    if (rc == 0) rc = fs_open_file(fs_of(req), id);
    if (rc < 0)
        reply_status(req, rc);
    else
        file_reply_live_open(req, id, NULL, file);
}

/* O_DIRECT alone does not tell, since a descriptor that has it can be mapped. Only a direct read
 * comes with a lock owner. */
static bool is_direct_read(const struct fuse_file_info *file) {
    return file->flags & O_DIRECT && file->lock_owner != 0;
}

void file_on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                  struct fuse_file_info *file) {
    struct tree *const tree = tree_of(req); /* A reply frees the request. */
    const bool is_fetch = is_live(req, id) && !is_direct_read(file);
    char *const bytes = malloc(size);
    ssize_t len = bytes ? 0 : -ENOMEM;
    if (len == 0 && is_fetch) len = fs_note_fetch(tree->fs, id, (uint64_t)offset, size);
    if (len == 0) len = views_read(tree->views, id, (uint64_t)offset, size, bytes);
    if (len > 0) mappings_note_read(req, id);
    reply_read(req, bytes, len);
    free(bytes);
    if (is_fetch) mappings_evict(tree, id);
}

static int prepare_write(fuse_req_t req, fuse_ino_t id, const struct fuse_file_info *file) {
    const int rc = prepare_change_through(req, id, live_handle_of(file).opened_by);
    return rc < 0 ? rc : privileges_before_write(req, id);
}

void file_on_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                   struct fuse_file_info *file) {
    const bool is_bulk = size >= BULK_WRITE_BYTES;
    if (is_bulk) loop_hand_over();
    /* Pages written back from a mapping have no caller, and do not clear setuid bits on ext4
     * either. */
    int rc = file->writepage ? check_live(req, id) : prepare_write(req, id, file);
    const bool is_uncached = live_handle_of(file).is_uncached;
    if (rc == 0 && file->writepage) fs_act_as_opener(fs_of(req), id, live_handle_of(file).opener);
    if (rc == 0)
        rc = (file->writepage ? fs_write_back
              : is_uncached   ? fs_write_around
                              : fs_write)(fs_of(req), id, (uint64_t)offset, slice_of(bytes, size));
    /* The kernel follows a synchronous write with FSYNC only if it has gone through its cache. */
    if (rc == 0 && (is_uncached || file->flags & O_DIRECT) && file->flags & O_DSYNC) {
        loop_hand_over();
        rc = fs_sync(fs_of(req), id);
    }
    struct tree *const tree = tree_of(req); /* A reply frees the request. */
    const bool is_left_in_cache = rc < 0 && !file->writepage && !is_uncached;
    if (is_left_in_cache) loop_hand_over(); /* Dropping a page may wait for another request. */
    reply_written(req, rc < 0 ? rc : (int64_t)size);
    if (is_left_in_cache) mappings_drop_refused(tree, id, (uint64_t)offset, size);
    if (rc == 0 && !file->writepage) mappings_evict(tree, id);
    /* Commit while the writer prepares its next write; but not in the middle of a chunk, whose
     * first part would then be stored as page cells. */
    if (rc == 0 && is_bulk && ((uint64_t)offset + size) % FS_CHUNK_BYTES == 0)
        fs_commit_large_writes(tree->fs, id);
}

void file_on_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t len,
                       struct fuse_file_info *file) {
    const int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
    const unsigned flags = (mode & FALLOC_FL_KEEP_SIZE ? 0U : FS_ALLOCATE_EXTEND) |
                           (mode & zeroing ? FS_ALLOCATE_PUNCH : 0U) |
                           (mode & FALLOC_FL_PUNCH_HOLE ? 0U : FS_ALLOCATE_CHECK);
    int rc = mode & ~(FALLOC_FL_KEEP_SIZE | zeroing) ? -EOPNOTSUPP : prepare_write(req, id, file);
    if (rc == 0) rc = fs_allocate(fs_of(req), id, (uint64_t)offset, (uint64_t)len, flags);
    reply_status(req, rc);
}

/* After -EOPNOTSUPP, the kernel copies the bytes itself. */
void file_on_copy_file_range(fuse_req_t req, fuse_ino_t source, off_t source_offset,
                             struct fuse_file_info *source_file, fuse_ino_t target,
                             off_t target_offset, struct fuse_file_info *target_file, size_t len,
                             int flags) {
    (void)source_file;
    struct fs_copy copy = {.source_offset = (uint64_t)source_offset,
                           .target = target,
                           .target_offset = (uint64_t)target_offset,
                           .len = VV_MIN(len, MAX_COPY_BYTES)};
    struct tree *from = NULL;
    int rc = flags ? -EINVAL : dispatch_find_tree(context_of(req), source, &from);
    if (rc == 0) rc = views_resolve(from->views, tree_own_id(from, source), &copy.source);
    if (rc == 0) rc = prepare_write(req, target, target_file);
    reply_written(req, rc < 0 ? rc : fs_copy_from(from->fs, fs_of(req), copy));
    branch_trees_release(from);
}

void file_on_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                   struct fuse_file_info *file) {
    (void)file;
    const int64_t found =
        mappings_seek(req, id, offset, whence == SEEK_DATA ? FS_SEEK_DATA : FS_SEEK_HOLE);
    if (found < 0)
        reply_status(req, (int)found);
    else
        fuse_reply_lseek(req, found);
}

/* A release comes after close has returned, so this is the last chance to report a failure. */
void file_on_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    (void)file;
    reply_status(req, is_live(req, id) ? fs_flush(fs_of(req), id) : 0);
}

void file_on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    prefill_release(context_of(req)->prefill, tree_kernel_id(tree_of(req), id));
    if (is_live(req, id))
        release_live(fs_of(req), id, file);
    else
        handles_close(views_handles(views_of(req)), handle_of(file));
    reply_status(req, 0);
}

void file_on_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *file) {
    (void)data_only;
    (void)file;
    loop_hand_over();
    reply_status(req, is_live(req, id) ? fs_sync(fs_of(req), id) : 0);
}

/* ---- Directories ---- */

/* A cached listing never expires, so the past has none: it would outlast a purge. */
void file_on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    const uint64_t unlisted =
        parent_lookups_take(&context_of(req)->parent_lookups, caller_of(req).thread, id);
    file->keep_cache = true;
    const bool needs_handle = !is_live(req, id) || unlisted;
    file->cache_readdir = !needs_handle && !fs_is_follower(fs_of(req));
    const int rc = needs_handle ? 0 : check_inherited(req, id, R_OK);
    if (rc < 0)
        reply_status(req, rc);
    else if (needs_handle)
        open_with_handle(req, id, S_IFDIR, unlisted, file);
    else
        (void)reply_open(req, NULL, file);
}

void file_on_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                     struct fuse_file_info *file) {
    reply_listing(req, id, handle_of(file), (uint64_t)cookie, size, LISTING_NAMES);
}

void file_on_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                         struct fuse_file_info *file) {
    reply_listing(req, id, handle_of(file), (uint64_t)cookie, size, LISTING_ATTRIBUTES);
}

void file_on_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    (void)id;
    handles_close(views_handles(views_of(req)), handle_of(file));
    reply_status(req, 0);
}
