/* The static functions return 1 for yes, 0 for no, or a negative errno. */
#include "fs/views/access.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>

#include "fs/core/acl.h"
#include "fs/core/branches.h"
#include "fs/history/links.h"
#include "fs/history/paths.h"

enum {
    GROUP_SHIFT = 3,
    OWNER_SHIFT = 6,
};

struct access_request {
    struct fs *fs;
    struct caller caller;
    /* If it is set, the question is only whether this tree above the branch `fs` has taken a right
     * away since. "Now" is then this tree's. */
    struct fs *ancestor;
};

static struct fs *tree_at(const struct access_request *q, int64_t as_of) {
    return q->ancestor && as_of == VARVE_PRESENT ? q->ancestor : q->fs;
}

static struct fs *tree_now(const struct access_request *q) {
    return tree_at(q, VARVE_PRESENT);
}

/* ---- One inode ---- */

static bool grants(uint32_t bits, int rights) {
    return (bits & (uint32_t)rights) == (uint32_t)rights;
}

/* Applies one group's permissions to *is_allowed, which starts as the answer for others. If the
 * caller's groups cannot be read, it is taken to be in just those that would refuse it. Returns
 * whether the answer is final. */
static bool apply_group(struct caller caller, gid_t group, bool is_granted, bool *is_allowed) {
    const enum membership membership = caller.membership(caller.request, group);
    if (membership == MEMBERSHIP_NONE) return false;
    *is_allowed = is_granted && (*is_allowed || membership == MEMBERSHIP_HELD);
    return is_granted && membership == MEMBERSHIP_HELD;
}

/* The kernel keeps the entries in order, users before groups. The mode's group bits are the mask.
 */
static bool acl_permits(struct caller caller, const struct fs_attr *attr, vv_slice acl,
                        int rights) {
    bool is_allowed = grants(attr->mode, rights);
    struct posix_acl_xattr_entry entry;
    for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof entry <= acl.len;
         at += sizeof entry) {
        memcpy(&entry, acl.ptr + at, sizeof entry);
        const uint16_t tag = le16toh(entry.e_tag);
        const uint32_t id = tag == ACL_GROUP_OBJ ? attr->gid : le32toh(entry.e_id);
        const bool is_granted = grants(le16toh(entry.e_perm) & attr->mode >> GROUP_SHIFT, rights);
        if (tag == ACL_USER && id == caller.uid) return is_granted;
        if ((tag == ACL_GROUP_OBJ || tag == ACL_GROUP) &&
            apply_group(caller, id, is_granted, &is_allowed))
            break;
    }
    return is_allowed;
}

static int permits_by_acl(const struct access_request *q, const struct fs_attr *attr, int64_t as_of,
                          int rights) {
    uint8_t *const acl = malloc(FS_MAX_XATTR);
    if (!acl) return -ENOMEM;
    const ssize_t len = fs_get_xattr(tree_at(q, as_of), (struct fs_ref){attr->id, as_of},
                                     ACL_ACCESS_NAME, acl, FS_MAX_XATTR);
    const int rc =
        len < 0 ? (int)len : acl_permits(q->caller, attr, slice_of(acl, (size_t)len), rights);
    free(acl);
    return rc == -ENODATA ? 0 : rc; /* It has just been removed. */
}

bool access_mode_permits(struct caller caller, const struct fs_attr *attr, int rights) {
    if (attr->uid == caller.uid) return grants(attr->mode >> OWNER_SHIFT, rights);
    bool is_allowed = grants(attr->mode, rights);
    const bool is_granted = grants(attr->mode >> GROUP_SHIFT, rights);
    if (is_granted != is_allowed) (void)apply_group(caller, attr->gid, is_granted, &is_allowed);
    return is_allowed;
}

static int permits(const struct access_request *q, const struct fs_attr *attr, int64_t as_of,
                   int rights) {
    if (rights == F_OK) return 1;
    if (q->ancestor && attr->uid == q->caller.uid) return 1; /* In a branch, it could chmod. */
    if (attr->uid != q->caller.uid && attr->known_xattrs & FS_HAS_ACCESS_ACL &&
        attr->mode & S_IRWXG)
        return permits_by_acl(q, attr, as_of, rights);
    return access_mode_permits(q->caller, attr, rights);
}

int access_permits(struct fs *fs, struct caller caller, const struct fs_attr *attr, int64_t as_of,
                   int rights) {
    return permits(&(struct access_request){fs, caller, NULL}, attr, as_of, rights);
}

/* ---- An inode, wherever it is now ---- */

struct link_search {
    const struct access_request *request;
    int64_t as_of;
    int rights;
    int failure; /* Already logged, unlike one of the search itself. */
};

static int any_link(struct link_search *search, uint64_t id, links_visitor *leads_there) {
    struct fs *const fs = tree_at(search->request, search->as_of);
    const struct fs_ref file = {id, search->as_of};
    struct link_name link;
    vv_error err;
    const int rc = links_find(fs_rows(fs), file, leads_there, search, &link, &err);
    if (rc < 0) return fs_fault(fs, file, &err);
    return search->failure ? search->failure : rc;
}

static int note_outcome(struct link_search *search, int rc) {
    if (rc < 0) search->failure = rc;
    return rc != 0;
}

static int is_reachable_now(void *context, struct fs_name name, vv_error *err) {
    (void)err;
    struct link_search *const search = context;
    struct fs_attr dir = {.parent = name.dir};
    int rc = 1;
    for (unsigned depth = 0; rc > 0 && dir.id != FS_ROOT_ID; depth++) {
        rc = fs_getattr(tree_now(search->request), fs_live(dir.parent), &dir);
        if (rc == 0 && depth < ROWS_MAX_CLIMB)
            rc = permits(search->request, &dir, VARVE_PRESENT, X_OK);
    }
    return note_outcome(search, rc);
}

static int permits_if_it_exists(const struct access_request *q, uint64_t id, int rights) {
    struct fs_attr now;
    int rc = fs_getattr(tree_now(q), fs_live(id), &now);
    if (rc == -ESTALE || (rc == 0 && now.nlink == 0)) return 1;
    if (rc == 0) rc = permits(q, &now, VARVE_PRESENT, rights);
    struct link_search search = {.request = q, .as_of = VARVE_PRESENT};
    return rc > 0 ? any_link(&search, id, is_reachable_now) : rc;
}

/* ---- A path, then and now ---- */

struct walk {
    int64_t as_of;
    struct fs_attr then;
    struct fs_attr now; /* Its id is 0 once the path leads nowhere, or to another kind. */
};

static bool has_known_groups(struct caller caller) {
    return caller.membership(caller.request, (gid_t)-1) != MEMBERSHIP_UNKNOWN;
}

static int permits_here(const struct access_request *q, const struct walk *w, int rights) {
    int rc = permits(q, &w->then, w->as_of, rights);
    /* A right that the caller lacked at the fork is one that it has been given in the branch. */
    if (rc == 0 && q->ancestor) return has_known_groups(q->caller);
    if (rc > 0 && w->now.id) rc = permits(q, &w->now, VARVE_PRESENT, rights);
    if (rc > 0 && w->now.id != w->then.id) rc = permits_if_it_exists(q, w->then.id, rights);
    return rc;
}

static int step_down(const struct access_request *q, struct walk *w, const char *name) {
    int rc = permits_here(q, w, X_OK);
    if (rc <= 0) return rc;
    rc = fs_lookup(q->fs, (struct fs_ref){w->then.id, w->as_of}, name, &w->then);
    if (rc < 0) return rc;
    rc = w->now.id ? fs_lookup(tree_now(q), fs_live(w->now.id), name, &w->now) : -ENOENT;
    if (rc < 0 && rc != -ENOENT) return rc;
    if (rc < 0 || path_kind_of(w->now.mode) != path_kind_of(w->then.mode)) w->now.id = 0;
    return 1;
}

static int ancestors_permit(const struct access_request *q, struct fs_ref file, int rights);

static int permits_path(const struct access_request *q, const char *path, int64_t as_of,
                        int rights) {
    struct walk w = {.as_of = as_of};
    int rc = fs_getattr(q->fs, (struct fs_ref){FS_ROOT_ID, as_of}, &w.then);
    if (rc == 0) rc = fs_getattr(tree_now(q), fs_live(FS_ROOT_ID), &w.now);
    if (rc < 0) return rc;
    while (*path) {
        char name[FS_MAX_NAME + 1];
        path = fs_path_take_name(path, name);
        rc = step_down(q, &w, name);
        if (rc <= 0) return rc;
    }
    rc = permits_here(q, &w, rights);
    if (rc <= 0 || q->ancestor) return rc;
    return ancestors_permit(q, (struct fs_ref){w.then.id, as_of}, rights);
}

static int permits_name(void *context, struct fs_name name, vv_error *err) {
    struct link_search *const search = context;
    const struct access_request *const q = search->request;
    const struct subtree all = {{FS_ROOT_ID, search->as_of}, ""};
    struct buf path = {0};
    int rc = links_get_path(fs_rows(q->fs), &all, name, &path, err);
    if (rc > 0)
        rc = note_outcome(search,
                          permits_path(q, (const char *)path.ptr, search->as_of, search->rights));
    buf_free(&path);
    return rc;
}

static int permits_inode(const struct access_request *q, struct fs_ref file, int rights) {
    if (file.id == FS_ROOT_ID) return permits_path(q, "", file.as_of, rights);
    struct link_search search = {.request = q, .as_of = file.as_of, .rights = rights};
    return any_link(&search, file.id, permits_name);
}

/* ---- The trees above a branch ---- */

static int ancestors_permit(const struct access_request *q, struct fs_ref file, int rights) {
    struct access_request above = {q->fs, q->caller, fs_branch_hold(q->fs)};
    int rc = 1;
    for (struct fs_branch_info branch; rc > 0 && fs_branch_info(above.ancestor, &branch);) {
        if (file.as_of == VARVE_PRESENT || file.as_of > branch.forked) file.as_of = branch.forked;
        struct fs_attr then;
        const int found = fs_keeps_history(file.id) ? fs_getattr(q->fs, file, &then) : 0;
        if (found == -ESTALE) break; /* It was made after that fork. */
        struct fs *const child = above.ancestor;
        vv_error err;
        if (found < 0) {
            rc = found;
        } else if (fs_branch_open(child, branch.parent, &above.ancestor, &err) < 0) {
            rc = fs_fault(q->fs, file, &err);
        } else {
            fs_branch_release(child);
            rc = fs_keeps_history(file.id) ? permits_inode(&above, file, rights)
                                           : permits_if_it_exists(&above, file.id, rights);
        }
    }
    fs_branch_release(above.ancestor);
    return rc;
}

int access_find_inherited(struct fs *tree, uint64_t id, struct fs_attr *out) {
    struct fs_branch_info branch;
    if (!fs_branch_info(tree, &branch)) return 0;
    /* Nothing says when an inode without history was made, so it counts as inherited. */
    const int64_t as_of = fs_keeps_history(id) ? branch.forked : VARVE_PRESENT;
    const int rc = fs_getattr(tree, (struct fs_ref){id, as_of}, out);
    return rc == -ESTALE ? 0 : rc < 0 ? rc : 1;
}

/* ---- The checks ---- */

static int errno_of(int rc) {
    return rc == 0 ? -EACCES : VV_MIN(rc, 0);
}

int access_check_path(const struct access_rules *rules, struct caller caller, const char *path,
                      int64_t as_of, int rights) {
    if (access_is_unlimited(rules, caller)) return 0;
    if (!rules->is_shared) return -EACCES;
    const struct access_request q = {rules->fs, caller, NULL};
    return errno_of(permits_path(&q, path, as_of, rights));
}

int access_check_inode(const struct access_rules *rules, struct caller caller, struct fs_ref file,
                       int rights) {
    if (access_is_unlimited(rules, caller)) return 0;
    if (!rules->is_shared) return -EACCES;
    return errno_of(permits_inode(&(struct access_request){rules->fs, caller, NULL}, file, rights));
}

int access_check_inherited(const struct access_rules *rules, struct caller caller, uint64_t id,
                           int rights) {
    if (access_is_unlimited(rules, caller)) return 0;
    const struct access_request q = {rules->fs, caller, NULL};
    if (rules->is_shared) return errno_of(ancestors_permit(&q, fs_live(id), rights));
    struct fs_attr then;
    const int is_inherited = access_find_inherited(rules->fs, id, &then);
    return is_inherited > 0 ? -EACCES : is_inherited;
}
