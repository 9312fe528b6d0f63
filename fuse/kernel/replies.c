#include "fuse/kernel/replies.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

#include "fuse/kernel/caller.h"
#include "fuse/kernel/dir_offsets.h"
#include "fuse/kernel/protocol.h"
#include "fuse/kernel/requests.h"

/* The present can be cached indefinitely: the kernel makes every change to it, or is told of it. */
#define CACHE_SECONDS (365.0 * 24 * 60 * 60)

/* With the second that a write may take to be committed, a follower stays within two. */
#define FOLLOWED_CACHE_SECONDS 0.5

static struct stat stat_of(const struct tree *tree, const struct fs_attr *attr) {
    struct fs_attr shown;
    if (tree->is_branch) {
        shown = *attr;
        views_hide_inherited(tree->views, &shown);
        attr = &shown;
    }
    return (struct stat){.st_ino = tree_kernel_id(tree, attr->id),
                         .st_mode = attr->mode,
                         .st_nlink = attr->nlink,
                         .st_uid = attr->uid,
                         .st_gid = attr->gid,
                         .st_rdev = attr->rdev,
                         .st_size = (off_t)attr->size,
                         .st_blksize = FS_CHUNK_BYTES,
                         .st_blocks = (blkcnt_t)(attr->pages * (FS_PAGE_BYTES / S_BLKSIZE)),
                         .st_atim = attr->atime,
                         .st_mtim = attr->mtime,
                         .st_ctim = attr->ctime};
}

static double cache_seconds(const struct node *node) {
    if (node->is_followed) return FOLLOWED_CACHE_SECONDS;
    return node->is_past ? (double)PAST_CACHE_NS / VV_NS_PER_S : CACHE_SECONDS;
}

/* The attributes of a setuid or setgid file are not cached: a write may clear those bits, and its
 * reply has no way to say so. */
static double attr_seconds(const struct node *node) {
    const uint32_t mode = node->attr.mode;
    const bool may_lose_bits = S_ISREG(mode) && mode & (S_ISUID | S_ISGID) && !node->is_past;
    return may_lose_bits || node->has_uncacheable_attr ? 0 : cache_seconds(node);
}

static struct fuse_entry_param entry_of(const struct tree *tree, const struct node *node) {
    return (struct fuse_entry_param){.ino = tree_kernel_id(tree, node->attr.id),
                                     .generation = node->generation ^ tree->view.generation,
                                     .attr = stat_of(tree, &node->attr),
                                     .attr_timeout = attr_seconds(node),
                                     .entry_timeout =
                                         node->has_uncacheable_name ? 0 : cache_seconds(node)};
}

void reply_status(fuse_req_t req, int rc) {
    fuse_reply_err(req, -rc);
}

static struct statx_timestamp timestamp_of(struct timespec time) {
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

static void reply_statx(fuse_req_t req, const struct stat *attr, struct timespec btime,
                        double seconds) {
    const bool has_btime = !same_timespec(btime, (struct timespec){0});
    const uint64_t valid_ns = (uint64_t)(seconds * VV_NS_PER_S);
    const struct statx_reply reply = {
        .valid_seconds = valid_ns / VV_NS_PER_S,
        .valid_ns = (uint32_t)(valid_ns % VV_NS_PER_S),
        .attributes = {.stx_mask = STATX_BASIC_STATS | (has_btime ? STATX_BTIME : 0),
                       .stx_blksize = (uint32_t)attr->st_blksize,
                       .stx_nlink = (uint32_t)attr->st_nlink,
                       .stx_uid = attr->st_uid,
                       .stx_gid = attr->st_gid,
                       .stx_mode = (uint16_t)attr->st_mode,
                       .stx_ino = attr->st_ino,
                       .stx_size = (uint64_t)attr->st_size,
                       .stx_blocks = (uint64_t)attr->st_blocks,
                       .stx_atime = timestamp_of(attr->st_atim),
                       .stx_btime = timestamp_of(btime),
                       .stx_ctime = timestamp_of(attr->st_ctim),
                       .stx_mtime = timestamp_of(attr->st_mtim),
                       .stx_rdev_major = major(attr->st_rdev),
                       .stx_rdev_minor = minor(attr->st_rdev)}};
    fuse_reply_buf(req, (const char *)&reply, sizeof reply);
}

void reply_attr(fuse_req_t req, int rc, const struct node *node) {
    if (rc < 0) {
        reply_status(req, rc);
        return;
    }
    const struct stat attr = stat_of(tree_of(req), &node->attr);
    if (opcode_of_request == OPCODE_STATX)
        reply_statx(req, &attr, node->attr.btime, attr_seconds(node));
    else
        fuse_reply_attr(req, &attr, attr_seconds(node));
}

void reply_entry(fuse_req_t req, int rc, const struct node *node) {
    reply_entry_in(req, tree_of(req), rc, node);
}

void reply_entry_in(fuse_req_t req, const struct tree *tree, int rc, const struct node *node) {
    if (rc < 0) {
        reply_status(req, rc);
        return;
    }
    const struct fuse_entry_param entry = entry_of(tree, node);
    fuse_reply_entry(req, &entry);
}

void reply_target(fuse_req_t req, int rc, const char *target) {
    if (rc < 0)
        reply_status(req, rc);
    else
        fuse_reply_readlink(req, target);
}

void reply_read(fuse_req_t req, const char *bytes, ssize_t len) {
    if (len < 0)
        reply_status(req, (int)len);
    else
        fuse_reply_buf(req, bytes, (size_t)len);
}

void reply_written(fuse_req_t req, int64_t len) {
    if (len < 0)
        reply_status(req, (int)len);
    else
        fuse_reply_write(req, (size_t)len);
}

void reply_missing(fuse_req_t req) {
    const double seconds = fs_is_follower(fs_of(req)) ? FOLLOWED_CACHE_SECONDS : CACHE_SECONDS;
    fuse_reply_entry(req, &(struct fuse_entry_param){.entry_timeout = seconds});
}

bool reply_open(fuse_req_t req, const struct node *created, struct fuse_file_info *file) {
    file->noflush = (file->flags & O_ACCMODE) == O_RDONLY;
    if (!created) return fuse_reply_open(req, file) == 0;
    const struct fuse_entry_param entry = entry_of(tree_of(req), created);
    return fuse_reply_create(req, &entry, file) == 0;
}

struct listing {
    fuse_req_t req;
    struct views *views; /* NULL for .tables and .varve/branches. */
    uint64_t dir;
    enum listing_detail detail;
    char *bytes;
    size_t len;
    size_t capacity;

    bool has_short_offsets;
    uint64_t last_cookie; /* Of the last name in `bytes`, or 0, */
    size_t last_start;    /* and where that begins. */
};

static void set_last_offset(const struct listing *l, uint64_t offset) {
    const size_t within = l->detail == LISTING_ATTRIBUTES
                              ? offsetof(struct fuse_direntplus, dirent.off)
                              : offsetof(struct fuse_dirent, off);
    memcpy(l->bytes + l->last_start + within, &offset, sizeof offset);
}

/* Once it is known that no later entry is in the same bucket. */
static void end_bucket(const struct listing *l) {
    if (l->last_cookie) set_last_offset(l, dir_offset_short(l->last_cookie));
}

/* Gives the offset that the entry has for now, and settles that of the one before. */
static uint64_t take_offset(struct listing *l, uint64_t cookie) {
    if (!l->has_short_offsets || cookie < FS_COOKIE_FIRST_NAME) return cookie;
    if (!l->last_cookie || dir_bucket_of(l->last_cookie) != dir_bucket_of(cookie))
        end_bucket(l);
    else if (context_of(l->req)->has_only_short_offsets)
        set_last_offset(l, dir_offset_alias(l->last_cookie));
    l->last_cookie = 0;
    return dir_offset_long(cookie);
}

/* An entry without a node is still listed; the kernel looks it up when it needs to. That suits
 * names that it must not cache, and leaves a damaged inode's neighbours readable. */
static bool add_entry(void *context, const struct fs_entry *entry) {
    struct listing *const l = context;
    const struct tree *const tree = tree_of(l->req);
    const bool leaves_tree = entry->cookie == FS_COOKIE_DOT_DOT && l->dir == FS_ROOT_ID &&
                             tree->view.number != VIEW_MOUNTED;
    struct fuse_entry_param param = {
        .attr = {.st_ino = leaves_tree ? NODE_BRANCHES : tree_kernel_id(tree, entry->id),
                 .st_mode = entry->type}};
    char *const at = l->bytes + l->len;
    const size_t room = l->capacity - l->len;
    const off_t next = (off_t)take_offset(l, entry->cookie);
    size_t needed;
    if (l->detail == LISTING_ATTRIBUTES) {
        struct node node;
        if (l->views && entry->cookie >= FS_COOKIE_FIRST_NAME &&
            !views_has_uncacheable_names(l->views, l->dir) &&
            views_getattr(l->views, entry->id, &node) == 0)
            param = entry_of(tree, &node);
        needed = fuse_add_direntry_plus(l->req, at, room, entry->name, &param, next);
    } else {
        needed = fuse_add_direntry(l->req, at, room, entry->name, &param.attr, next);
    }
    if (needed > room) return false;
    if ((uint64_t)next != entry->cookie) l->last_cookie = entry->cookie;
    l->last_start = l->len;
    l->len += needed;
    return true;
}

static void add_unlisted(struct listing *l, uint64_t id) {
    char name[FS_MAX_NAME + 1];
    if (views_unlisted_name(l->views, id, name) == 0)
        (void)add_entry(l, &(struct fs_entry){name, id, S_IFDIR, FS_COOKIE_DOT});
}

/* If some entries were listed before a failure, they are sent. The next request then begins with
 * what failed, and reports it. */
static void send_listing(struct listing *l, int rc) {
    if (rc < 0 && l->len == 0)
        reply_status(l->req, rc);
    else
        fuse_reply_buf(l->req, l->bytes, l->len);
    free(l->bytes);
}

void reply_listing(fuse_req_t req, uint64_t dir, struct view_handle *handle, uint64_t cookie,
                   size_t size, enum listing_detail detail) {
    if (dir == NODE_BRANCHES && !tree_of(req)->is_branch) {
        struct listing l = {.req = req, .detail = detail, .bytes = malloc(size), .capacity = size};
        send_listing(&l, l.bytes ? branch_requests_list(req, cookie, add_entry, &l) : -ENOMEM);
        return;
    }
    struct views *const views = views_of(req);
    const uint64_t unlisted = handle ? handle->unlisted : 0;
    struct listing l = {req, views, dir, detail, .bytes = malloc(size), .capacity = size};
    /* In a view, the inode numbers would be too long for such a program anyway. */
    l.has_short_offsets = node_view(dir) == VIEW_MOUNTED && !node_is_synthetic(dir);
    int rc = l.bytes ? 0 : -ENOMEM;
    if (rc == 0 && l.has_short_offsets)
        rc = dir_offset_cookie(cookie, context_of(req)->has_only_short_offsets, &cookie);
    if (rc == 0 && unlisted && cookie == FS_COOKIE_START) add_unlisted(&l, unlisted);
    if (rc == 0) rc = views_list(views, caller_of(req), dir, handle, cookie, add_entry, &l);
    if (rc >= 0) end_bucket(&l);
    send_listing(&l, rc);
}

void reply_table_listing(fuse_req_t req, struct table_listing *listing, uint64_t cookie,
                         size_t size, enum listing_detail detail) {
    struct listing l = {.req = req, .detail = detail, .bytes = malloc(size), .capacity = size};
    send_listing(&l, l.bytes ? table_listing_read(listing, caller_of(req), cookie, add_entry, &l)
                             : -ENOMEM);
}
