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
#include "fs/views/access_walk.h"

enum {
    GROUP_SHIFT = 3,
    OWNER_SHIFT = 6,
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
    if (q->owners_may_chmod && attr->uid == q->caller.uid) return 1;
    if (attr->uid != q->caller.uid && attr->known_xattrs & FS_HAS_ACCESS_ACL &&
        attr->mode & S_IRWXG)
        return permits_by_acl(q, attr, as_of, rights);
    return access_mode_permits(q->caller, attr, rights);
}

int access_permits(struct fs *fs, struct caller caller, const struct fs_attr *attr, int64_t as_of,
                   int rights) {
    return permits(&(struct access_request){.fs = fs, .caller = caller}, attr, as_of, rights);
}

/* ---- An inode, wherever it is now ---- */

struct link_search {
    const struct access_request *request;
    struct fs_ref file;
    int rights;
    int failure; /* Already logged, unlike one of the search itself. */
};

static int any_link(struct link_search *search, int64_t as_of, links_visitor *leads_there) {
    struct fs *const fs = tree_at(search->request, as_of);
    const struct fs_ref file = {search->file.id, as_of};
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

/* Whether a directory that refuses the caller is excused, on the way up from the file. */
static int is_excused(const struct link_search *search, uint64_t dir, bool has_passed_top) {
    struct access_top *const top = search->request->top;
    if (!top) return 0;
    const int rc = has_passed_top ? 1 : access_top_is_within(top, search->file.id);
    return rc > 0 ? access_top_excuses(top, (struct fs_ref){dir, search->file.as_of}) : rc;
}

static struct access_reach *reach_of(const struct access_request *q, uint64_t dir) {
    return &q->reaches[(dir + q->generation) % ACCESS_REACHES];
}

/* `known`, unless it is NULL, says which of the remembered answers apply. */
static int climb(const struct link_search *search, uint64_t from,
                 const struct access_reach *known) {
    const struct access_request *const q = search->request;
    struct fs_attr dir = {.parent = from};
    bool has_passed_top = false;
    int rc = 1;
    for (unsigned depth = 0; rc > 0 && dir.id != FS_ROOT_ID; depth++) {
        const struct access_reach *const reach =
            known && !has_passed_top ? reach_of(q, dir.parent) : NULL;
        if (reach && reach->dir == dir.parent && reach->generation == known->generation &&
            reach->has_excuses == known->has_excuses)
            return reach->is_reachable;
        rc = fs_getattr(tree_now(q), fs_live(dir.parent), &dir);
        if (rc < 0 || depth == ROWS_MAX_CLIMB) break;
        rc = permits(q, &dir, VARVE_PRESENT, X_OK);
        if (rc == 0) rc = is_excused(search, dir.id, has_passed_top);
        has_passed_top |= q->top && dir.id == q->top->id;
    }
    return rc;
}

static int is_reachable_now(void *context, struct fs_name name, vv_error *err) {
    (void)err;
    struct link_search *const search = context;
    const struct access_request *const q = search->request;
    if (!q->reaches) return note_outcome(search, climb(search, name.dir, NULL));
    /* The way to the top is excused for it alone, so the answer would not hold for its siblings. */
    int rc = q->top ? access_top_is_within(q->top, search->file.id) : 0;
    if (rc != 0) return note_outcome(search, rc < 0 ? rc : climb(search, name.dir, NULL));
    struct access_reach reach = {name.dir, q->generation,
                                 .has_excuses = q->top && search->file.as_of >= q->top->since};
    rc = climb(search, name.dir, &reach);
    reach.is_reachable = rc > 0;
    if (rc >= 0) *reach_of(q, name.dir) = reach;
    return note_outcome(search, rc);
}

/* The file's time is the one that the whole question is about. */
static int permits_if_it_exists(const struct access_request *q, struct fs_ref file, int rights) {
    struct fs_attr now;
    int rc = fs_getattr(tree_now(q), fs_live(file.id), &now);
    if (rc == -ESTALE || (rc == 0 && now.nlink == 0)) return 1;
    if (rc == 0) rc = permits(q, &now, VARVE_PRESENT, rights);
    struct link_search search = {.request = q, .file = file};
    return rc > 0 ? any_link(&search, VARVE_PRESENT, is_reachable_now) : rc;
}

int access_can_reach(const struct access_rules *rules, struct caller caller, uint64_t dir) {
    if (access_is_unlimited(rules, caller)) return 1;
    const uint64_t top = access_has_top(rules) ? rules->top : FS_ROOT_ID;
    const struct access_request q = {rules->fs, caller,
                                     .owners_may_chmod = rules->owners_may_chmod};
    for (unsigned depth = 0; depth < ROWS_MAX_CLIMB; depth++) {
        struct fs_attr attr;
        int rc = fs_getattr(rules->fs, fs_live(dir), &attr);
        if (rc == 0) rc = permits(&q, &attr, VARVE_PRESENT, X_OK);
        if (rc <= 0 || dir == top) return rc;
        if (dir == FS_ROOT_ID) break;
        dir = attr.parent;
    }
    return 0;
}

/* ---- A path, then and now ---- */

static bool has_known_groups(struct caller caller) {
    return caller.membership(caller.request, (gid_t)-1) != MEMBERSHIP_UNKNOWN;
}

static int permits_here(const struct access_request *q, const struct access_walk *w, int rights) {
    int rc = permits(q, &w->then, w->as_of, rights);
    /* A right that the caller lacked at the fork is one that it has been given in the branch. */
    if (rc == 0 && q->ancestor) return has_known_groups(q->caller);
    if (rc > 0 && w->now.id) rc = permits(q, &w->now, VARVE_PRESENT, rights);
    if (rc > 0 && w->now.id != w->then.id)
        rc = permits_if_it_exists(q, (struct fs_ref){w->then.id, w->as_of}, rights);
    return rc;
}

int access_walk_start(const struct access_request *q, int64_t as_of, struct access_walk *out) {
    *out = (struct access_walk){.as_of = as_of};
    const int rc = fs_getattr(q->fs, (struct fs_ref){FS_ROOT_ID, as_of}, &out->then);
    return rc < 0 ? rc : fs_getattr(tree_now(q), fs_live(FS_ROOT_ID), &out->now);
}

int access_walk_may_pass(const struct access_request *q, struct access_walk *w) {
    int rc = permits_here(q, w, X_OK);
    if (rc != 0 || !q->top) return rc;
    rc = access_top_excuses(q->top, (struct fs_ref){w->then.id, w->as_of});
    w->needs_top |= rc > 0;
    return rc;
}

int access_walk_follow(const struct access_request *q, struct access_walk *w, const char *name) {
    const int rc = w->now.id ? fs_lookup(tree_now(q), fs_live(w->now.id), name, &w->now) : -ENOENT;
    if (rc < 0 && rc != -ENOENT) return rc;
    if (rc < 0 || path_kind_of(w->now.mode) != path_kind_of(w->then.mode)) w->now.id = 0;
    if (q->top && (w->then.id == q->top->id || w->now.id == q->top->id)) w->needs_top = false;
    return 0;
}

static int ancestors_permit(const struct access_request *q, struct fs_ref file, struct fs_name name,
                            int rights);

int access_walk_permits(const struct access_request *q, const struct access_walk *w, int rights) {
    const int rc = w->needs_top ? 0 : permits_here(q, w, rights);
    if (rc <= 0 || q->ancestor) return rc;
    return ancestors_permit(q, (struct fs_ref){w->then.id, w->as_of}, w->name, rights);
}

static int permits_path(const struct access_request *q, const char *path, int64_t as_of,
                        int rights) {
    struct access_walk w;
    int rc = access_walk_start(q, as_of, &w);
    while (rc == 0 && *path) {
        char name[FS_MAX_NAME + 1];
        path = fs_path_take_name(path, name);
        rc = access_walk_may_pass(q, &w);
        if (rc <= 0) return rc;
        rc = fs_lookup(q->fs, (struct fs_ref){w.then.id, as_of}, name, &w.then);
        if (rc == 0) rc = access_walk_follow(q, &w, name);
    }
    return rc < 0 ? rc : access_walk_permits(q, &w, rights);
}

static int permits_name(void *context, struct fs_name name, vv_error *err) {
    struct link_search *const search = context;
    const struct access_request *const q = search->request;
    const struct fs_ref file = search->file;
    if (q->check_name) return note_outcome(search, q->check_name(q, name, file, search->rights));
    const struct subtree all = {{FS_ROOT_ID, file.as_of}, ""};
    struct buf path = {0};
    int rc = links_get_path(fs_rows(q->fs), &all, name, &path, err);
    if (rc > 0)
        rc = note_outcome(search,
                          permits_path(q, (const char *)path.ptr, file.as_of, search->rights));
    buf_free(&path);
    return rc;
}

static int permits_inode(const struct access_request *q, struct fs_ref file, int rights) {
    if (file.id == FS_ROOT_ID) return permits_path(q, "", file.as_of, rights);
    struct link_search search = {.request = q, .file = file, .rights = rights};
    return any_link(&search, file.as_of, permits_name);
}

/* ---- The trees above a branch ---- */

/* A name that the file is known to have at its time is tried before its links are read. */
static int permits_by_any_name(const struct access_request *q, struct fs_ref file,
                               struct fs_name name, int rights) {
    if (!fs_keeps_history(file.id)) return permits_if_it_exists(q, file, rights);
    const int rc = name.dir ? q->check_name(q, name, file, rights) : 0;
    return rc != 0 ? rc : permits_inode(q, file, rights);
}

/* `name` is such a name, or has a directory of 0. */
static int ancestors_permit(const struct access_request *q, struct fs_ref file, struct fs_name name,
                            int rights) {
    struct access_request above = *q;
    above.top = NULL;
    above.owners_may_chmod = true; /* They can in the branch. */
    above.ancestor = fs_branch_hold(q->fs);
    int rc = 1;
    for (struct fs_branch_info branch; rc > 0 && fs_branch_info(above.ancestor, &branch);) {
        if (file.as_of == VARVE_PRESENT || file.as_of > branch.forked) {
            file.as_of = branch.forked;
            name.dir = 0;
        }
        struct fs_attr then;
        const int found =
            fs_keeps_history(file.id) && !name.dir ? fs_getattr(q->fs, file, &then) : 0;
        if (found == -ESTALE) break; /* It was made after that fork. */
        struct fs *const child = above.ancestor;
        vv_error err;
        if (found < 0) {
            rc = found;
        } else if (fs_branch_open(child, branch.parent, &above.ancestor, &err) < 0) {
            rc = fs_fault(q->fs, file, &err);
        } else {
            fs_branch_release(child);
            above.generation++;
            rc = permits_by_any_name(&above, file, name, rights);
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

/* Checks the path, or without one the inode. */
static int check(const struct access_rules *rules, struct caller caller, const char *path,
                 struct fs_ref file, int rights) {
    if (access_is_unlimited(rules, caller)) return 0;
    if (!rules->is_shared) return -EACCES;
    struct access_top top = {rules->fs, caller, rules->top, .earliest = file.as_of};
    const struct access_request q = {rules->fs, caller, .top = access_has_top(rules) ? &top : NULL,
                                     .owners_may_chmod = rules->owners_may_chmod};
    const int rc =
        path ? permits_path(&q, path, file.as_of, rights) : permits_inode(&q, file, rights);
    access_top_free(&top);
    return errno_of(rc);
}

int access_check_path(const struct access_rules *rules, struct caller caller, const char *path,
                      int64_t as_of, int rights) {
    return check(rules, caller, path, (struct fs_ref){0, as_of}, rights);
}

int access_check_inode(const struct access_rules *rules, struct caller caller, struct fs_ref file,
                       int rights) {
    return check(rules, caller, NULL, file, rights);
}

int access_check_inherited(const struct access_rules *rules, struct caller caller, uint64_t id,
                           int rights) {
    if (access_is_unlimited(rules, caller)) return 0;
    const struct access_request q = {.fs = rules->fs, .caller = caller};
    if (rules->is_shared)
        return errno_of(ancestors_permit(&q, fs_live(id), (struct fs_name){0}, rights));
    struct fs_attr then;
    const int is_inherited = access_find_inherited(rules->fs, id, &then);
    return is_inherited > 0 ? -EACCES : is_inherited;
}
