/* Requests about .varve/branches itself. It is in the main tree, and its entries are the roots of
 * other trees; or symlinks, for branches that have mounts of their own. */
#include <xxhash.h>

#include "base/env/mount_table.h"
#include "fs/core/branches.h"
#include "fuse/kernel/branch_trees.h"
#include "fuse/kernel/caller.h"
#include "fuse/kernel/mounts.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"

static int fault(fuse_req_t req, vv_error *err) {
    if (err->code == -ENOENT) return err->code;
    vv_error_prefix(err, MOUNT_BRANCHES_DIR);
    return fs_fault(fs_of(req), fs_live(FS_ROOT_ID), err);
}

/* ---- Symlinks ---- */

bool branch_requests_have_link(fuse_req_t req, fuse_ino_t id) {
    return node_is_branch_link(id) && context_of(req)->branches;
}

static int read_link(fuse_req_t req, uint64_t id, char out[static PATH_MAX]) {
    char name[FS_MAX_NAME + 1];
    int rc = views_check_access(views_of(req), caller_of(req), NODE_BRANCHES, X_OK);
    if (rc == 0) rc = views_unlisted_name(views_of(req), id, name);
    if (rc < 0) return rc;
    return mounts_find_home(context_of(req)->all, name, out) ? 0 : -ESTALE;
}

/* The kernel keeps a symlink's target for as long as its generation stays the same. */
static int get_link(fuse_req_t req, uint64_t id, struct node *out) {
    char target[PATH_MAX];
    int rc = read_link(req, id, target);
    if (rc == 0) rc = views_getattr(views_of(req), NODE_BRANCHES, out);
    if (rc < 0) return rc;
    out->attr.id = id;
    out->attr.mode = S_IFLNK | ACCESSPERMS;
    out->attr.size = strlen(target);
    out->generation = XXH32(target, strlen(target), 0);
    out->has_uncacheable_name = out->has_uncacheable_attr = true;
    return 0;
}

void branch_on_link_getattr(fuse_req_t req, fuse_ino_t id) {
    struct node node;
    reply_attr(req, get_link(req, id, &node), &node);
}

void branch_on_readlink(fuse_req_t req, fuse_ino_t id) {
    char target[PATH_MAX];
    reply_target(req, read_link(req, id, target), target);
}

/* ---- Names ---- */

/* Gives all but the cookie. */
static int describe(fuse_req_t req, const struct fs_branch_info *branch, struct fs_entry *out,
                    vv_error *err) {
    const struct mount_context *const mnt = context_of(req);
    struct view view;
    char dir[PATH_MAX];
    if (branch_trees_number(mnt->branches, branch, &view, err) < 0) return vv_error_code(err);
    const bool is_link = mounts_find_home(mnt->all, branch->name, dir);
    out->name = branch->name;
    out->id = node_id(view.number, is_link ? NODE_BRANCH_LINK : FS_ROOT_ID);
    out->type = is_link ? S_IFLNK : S_IFDIR;
    return 0;
}

static int lookup_link(fuse_req_t req, const char *name, struct node *out) {
    struct fs *branch = NULL;
    struct fs_branch_info info;
    struct fs_entry entry = {0};
    vv_error err;
    int rc = fs_branch_open(fs_of(req), name, &branch, &err);
    if (rc == 0 && fs_branch_info(branch, &info)) rc = describe(req, &info, &entry, &err);
    fs_branch_release(branch);
    if (rc < 0) return fault(req, &err);
    return S_ISLNK(entry.type) ? get_link(req, entry.id, out) : -ESTALE;
}

/* A missing name is not cached, so making a branch need not tell the kernel. */
static void lookup_branch(fuse_req_t req, const char *name) {
    struct tree *tree = NULL;
    struct node node;
    vv_error err;
    int rc = views_check_access(views_of(req), caller_of(req), NODE_BRANCHES, X_OK);
    if (rc == 0 && branch_trees_get(context_of(req)->branches, name, &tree, &err) < 0)
        rc = err.code == -EBUSY ? lookup_link(req, name, &node) : fault(req, &err);
    if (tree) rc = views_getattr(tree->views, FS_ROOT_ID, &node);
    reply_entry_in(req, tree ? tree : tree_of(req), rc, &node);
    branch_trees_release(tree);
}

bool branch_on_lookup(fuse_req_t req, fuse_ino_t dir, const char *name) {
    struct mount_context *const mnt = context_of(req);
    if (dir == NODE_BRANCHES && tree_of(req) == &mnt->root && mnt->branches &&
        fs_name_is_valid(name)) {
        lookup_branch(req, name);
        return true;
    }
    if (dir != FS_ROOT_ID || tree_of(req) == &mnt->root || strcmp(name, "..") != 0) return false;
    struct node node;
    reply_entry_in(req, &mnt->root, views_getattr(mnt->root.views, NODE_BRANCHES, &node), &node);
    return true;
}

/* ---- Listing ---- */

struct listed_branch {
    uint64_t cookie;
    struct fs_branch_info info;
};

typedef VEC(struct listed_branch) listed_branches;

/* A hash, as in any directory, so that a listing keeps its place while branches come and go. */
static int collect(void *context, const struct fs_branch_info *branch, vv_error *err) {
    const uint64_t hash = XXH3_64bits(branch->name, strlen(branch->name));
    const struct listed_branch listed = {(hash >> 2) + FS_COOKIE_FIRST_NAME, *branch};
    return VEC_PUSH((listed_branches *)context, listed) ? 0 : vv_fail_memory(err);
}

static int compare_cookies(const void *a, const void *b) {
    return VV_ORDER(((const struct listed_branch *)a)->cookie,
                    ((const struct listed_branch *)b)->cookie);
}

int branch_requests_list(fuse_req_t req, uint64_t cookie, fs_entry_visitor *visit, void *context) {
    if (!fs_list_dots(NODE_BRANCHES, NODE_VARVE, cookie, visit, context)) return 0;
    listed_branches all = {0};
    vv_error err;
    int rc = fs_branch_list(fs_of(req), collect, &all, &err);
    VEC_SORT(&all, compare_cookies);
    for (size_t i = 0; rc == 0 && i < all.len; i++) {
        struct fs_entry entry = {.cookie = all.at[i].cookie};
        if (entry.cookie <= cookie) continue;
        rc = describe(req, &all.at[i].info, &entry, &err);
        if (rc == 0 && !visit(context, &entry)) break;
    }
    VEC_FREE(&all);
    return rc < 0 ? fault(req, &err) : 0;
}
