#include "fs/undo/user_attributes.h"

#include <linux/xattr.h>

#include "fs/core/acl.h"
#include "fs/core/fault.h"
#include "fs/core/quotas.h"
#include "fs/core/xattr_list.h"
#include "fs/undo/step.h"

/* ---- Extended attributes ---- */

enum xattr_class {
    CLASS_USER = 1 << 0,
    CLASS_ACL = 1 << 1,
    CLASS_CAPABILITY = 1 << 2,
    CLASS_LABEL = 1 << 3, /* The others that only root may set. */
    ALL_CLASSES = (1 << 4) - 1,
};

static enum xattr_class class_of(const char *name) {
    if (strncmp(name, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN) == 0) return CLASS_USER;
    if (strcmp(name, ACL_ACCESS_NAME) == 0 || strcmp(name, ACL_DEFAULT_NAME) == 0) return CLASS_ACL;
    return strcmp(name, FS_CAPABILITY_NAME) == 0 ? CLASS_CAPABILITY : CLASS_LABEL;
}

/* Some classes of a list. */
struct selection {
    struct cursor list;
    unsigned classes;
};

static struct xattr next_selected(struct selection *s) {
    struct xattr x = xattr_list_next(&s->list);
    while (x.name && !(class_of(x.name) & s->classes)) x = xattr_list_next(&s->list);
    return x;
}

/* The two have no class in common. */
static int unite(struct selection a, struct selection b, struct buf *out, vv_error *err) {
    buf_clear(out);
    for (struct xattr x = next_selected(&a), y = next_selected(&b); x.name || y.name;) {
        const bool is_first = !y.name || (x.name && strcmp(x.name, y.name) < 0);
        xattr_list_add(out, is_first ? x : y);
        if (is_first)
            x = next_selected(&a);
        else
            y = next_selected(&b);
    }
    return buf_check(out, err);
}

static bool agree_in(unsigned classes, vv_slice one, vv_slice other) {
    struct selection a = {cursor_over(one), classes};
    struct selection b = {cursor_over(other), classes};
    for (;;) {
        const struct xattr x = next_selected(&a);
        const struct xattr y = next_selected(&b);
        if (!x.name || !y.name) return x.name == y.name;
        if (strcmp(x.name, y.name) != 0 || !slice_equal(x.value, y.value)) return false;
    }
}

/* ---- What an owner can set ---- */

/* The members of the new group were others before, and those of the old are others now. So both
 * get only what both had, and nobody gains a right. `xattrs` holds those of *a. */
static void change_group(struct undo_attributes *a, gid_t group, struct buf *xattrs) {
    a->gid = group;
    struct cursor list = cursor_over(buf_slice(xattrs));
    bool has_acl = false;
    for (struct xattr x = xattr_list_next(&list); x.name; x = xattr_list_next(&list)) {
        if (class_of(x.name) != CLASS_ACL || !acl_is_valid(x.value)) continue;
        acl_narrow_for_new_group(xattrs->ptr + (x.value.ptr - xattrs->ptr), x.value.len);
        if (strcmp(x.name, ACL_ACCESS_NAME) != 0) continue;
        has_acl = true;
        a->mode = (a->mode & ~(uint32_t)ACCESSPERMS) | acl_get_mode(x.value);
    }
    if (!has_acl) a->mode = mode_narrow_for_new_group(a->mode);
}

/* `given` has the group and the set-ID bits that the inode has without the user's doing. */
static void fit_to_owner(const struct user_rights *user, const struct fs_attr *given,
                         struct undo_attributes *a, struct buf *xattrs) {
    const bool is_member = user_is_member(user, a->gid);
    /* A chmod by an outsider to the group takes the setgid bit away. */
    const bool keeps_bits =
        a->uid == user->uid && a->gid == given->gid && (is_member || a->mode == given->mode);
    a->uid = user->uid;
    if (a->gid != given->gid && !is_member) change_group(a, given->gid, xattrs);
    uint32_t allowed = keeps_bits ? given->mode : 0;
    if (S_ISDIR(a->mode) && (is_member || given->mode & S_ISGID)) allowed |= S_ISGID;
    a->mode &= allowed | ~(uint32_t)(S_ISUID | S_ISGID);
    a->xattrs = buf_slice(xattrs);
}

/* ---- An inode that exists ---- */

/* Returns the classes that the user may set, or an error. */
static int settable_classes(const struct user_rights *user, const struct fs_attr *inode,
                            vv_error *err) {
    if (user_owns(user, inode)) return CLASS_USER | CLASS_ACL;
    if (S_ISDIR(inode->mode) && inode->mode & S_ISVTX) return 0;
    const int may_write = user_may_write(user, inode, err);
    return may_write <= 0 ? may_write : CLASS_USER;
}

static int fit_to_inode(const struct user_rights *user, const struct fs_attr *present,
                        vv_slice present_xattrs, unsigned lasting_classes,
                        struct undo_attributes *a, struct buf *room, vv_error *err) {
    const struct undo_attributes wanted = *a;
    const int settable = settable_classes(user, present, err);
    if (settable < 0 || unite((struct selection){cursor_over(wanted.xattrs), (unsigned)settable},
                              (struct selection){cursor_over(present_xattrs),
                                                 lasting_classes & ~(unsigned)settable},
                              room, err) < 0)
        return vv_error_code(err);
    int fit = 0;
    if (user_owns(user, present)) {
        fit_to_owner(user, present, a, room);
    } else {
        *a = undo_attributes_of(present, buf_slice(room));
        if (a->mode != wanted.mode || a->uid != wanted.uid || a->gid != wanted.gid ||
            !agree_in(CLASS_USER | CLASS_ACL, a->xattrs, wanted.xattrs))
            fit = FIT_FALLS_SHORT;
    }
    const bool is_same = a->mode == present->mode && a->gid == present->gid &&
                         slice_equal(a->xattrs, present_xattrs);
    return is_same ? fit : fit | FIT_CHANGES;
}

static int fit_to_live_inode(const struct user_rights *user, const struct fs_attr *present,
                             unsigned lasting_classes, struct undo_attributes *a, struct buf *room,
                             vv_error *err) {
    struct buf xattrs = {0};
    int rc = xattr_list_read(fs_rows(user->fs), present, VARVE_PRESENT, &xattrs, err);
    if (rc == 0)
        rc = fit_to_inode(user, present, buf_slice(&xattrs), lasting_classes, a, room, err);
    buf_free(&xattrs);
    return rc;
}

int user_fit_attributes(const struct user_rights *user, const struct fs_attr *present,
                        struct undo_attributes *wanted, struct buf *room, vv_error *err) {
    return fit_to_live_inode(user, present, ALL_CLASSES, wanted, room, err);
}

static int read_live_xattrs(const struct user_rights *user, uint64_t id, struct buf *out) {
    struct fs_attr attr;
    vv_error err;
    const int rc = fs_getattr(user->fs, fs_live(id), &attr);
    if (rc < 0 || xattr_list_read(fs_rows(user->fs), &attr, VARVE_PRESENT, out, &err) == 0)
        return rc;
    return fs_fault(user->fs, fs_live(id), &err);
}

/* A step's expectation can miss this: a directory's ctime moves with its entries, and a file's with
 * its names. */
int user_check_kept_xattrs(const struct user_rights *user, const struct step *step) {
    if (!user || (step->kind != STEP_ATTRIBUTES && !step->overwrites)) return 0;
    const unsigned kept = CLASS_LABEL | (step->overwrites ? 0 : CLASS_CAPABILITY) |
                          (user_owns(user, &step->expected.attr) ? 0 : CLASS_ACL);
    struct buf live = {0};
    struct buf staged = {0};
    int rc = read_live_xattrs(user, step->expected.attr.id, &live);
    if (rc == 0 && step->overwrites) rc = read_live_xattrs(user, step->source, &staged);
    const vv_slice next = step->overwrites ? buf_slice(&staged) : step->attributes.xattrs;
    if (rc == 0 && !agree_in(kept, buf_slice(&live), next)) rc = -ECANCELED;
    buf_free(&live);
    buf_free(&staged);
    return rc;
}

/* ---- Copies ---- */

/* As a write would, this takes the file's privileges away. */
static int fit_overwrite(const struct user_rights *user, const struct fs_attr *victim,
                         struct undo_attributes *a, struct buf *room, vv_error *err) {
    const int rc = fit_to_live_inode(user, victim, ALL_CLASSES & ~CLASS_CAPABILITY, a, room, err);
    a->mode &= ~(uint32_t)(S_ISUID | S_ISGID);
    return VV_MIN(rc, 0);
}

static int fit_new(const struct user_rights *user, const struct fs_attr *dir, bool is_readable,
                   struct undo_attributes *a, struct buf *room, vv_error *err) {
    const struct selection taken = {cursor_over(a->xattrs),
                                    is_readable ? CLASS_USER | CLASS_ACL : CLASS_ACL};
    if (unite(taken, (struct selection){0}, room, err) < 0) return vv_error_code(err);
    const bool inherits = dir->mode & S_ISGID;
    const struct fs_attr given = {.gid = inherits ? dir->gid : user->gid,
                                  .mode = inherits && S_ISDIR(a->mode) ? S_ISGID : 0};
    fit_to_owner(user, &given, a, room);
    return 0;
}

/* A directory that has gone fails the copy's step, so it may pass for any. */
static int prepare_top(const struct copy_destination *to, struct staged_copy *copy,
                       struct fs_attr *dir, vv_error *err) {
    const int rc = fs_getattr(copy->fs, fs_live(to->dir), dir);
    if (rc < 0 && rc != -ESTALE) return fault_describe(rc, "read a directory", err);
    struct statvfs space = {.f_frsize = FS_PAGE_BYTES, .f_bfree = UINT64_MAX / FS_PAGE_BYTES / 2};
    quotas_limit_space(copy->fs, to->dir, &space);
    copy->room_bytes = space.f_bfree * FS_PAGE_BYTES;
    if (to->victim && to->victim->nlink == 1) copy->room_bytes += quota_charge(to->victim->pages);
    return 0;
}

static int charge(struct staged_copy *copy, const struct staged_original *original, vv_error *err) {
    const uint64_t bytes =
        quota_charge(original->bytes ? pages_for(original->bytes->len) : original->attr->pages);
    if (bytes > copy->room_bytes)
        return vv_fail(err, -EDQUOT, "the directory's quota has no room for what would come back");
    copy->room_bytes -= bytes;
    return 0;
}

int user_stage(const struct user_rights *user, const struct copy_destination *destination,
               struct staged_copy *copy, struct fs_attr *dir, const char *name,
               const struct staged_original *original, struct fs_attr *out, vv_error *err) {
    if (!user) return staged_copy_add_edited(copy, dir, name, original, out, err);
    struct fs_attr outer = {0};
    if ((!dir && prepare_top(destination, copy, &outer, err) < 0) ||
        charge(copy, original, err) < 0)
        return vv_error_code(err);

    struct inode_version version = {*original->attr, original->as_of};
    struct buf stored = {0};
    struct buf room = {0};
    int rc = original->xattrs
                 ? 0
                 : xattr_list_read(fs_rows(copy->fs), &version.attr, version.as_of, &stored, err);
    struct undo_attributes a = undo_attributes_of(
        &version.attr, original->xattrs ? *original->xattrs : buf_slice(&stored));
    if (rc == 0 && !dir && destination->overwrites) {
        copy->touches |= !user_owns(user, destination->victim);
        rc = fit_overwrite(user, destination->victim, &a, &room, err);
    } else if (rc == 0) {
        rc = fit_new(user, dir ? dir : &outer, dir || !destination->is_unreadable, &a, &room, err);
    }
    version.attr.mode = a.mode;
    version.attr.uid = a.uid;
    version.attr.gid = a.gid;
    const struct staged_original fitted = {&version.attr, version.as_of, original->bytes, &a.xattrs,
                                           NULL};
    if (rc == 0) rc = staged_copy_add_edited(copy, dir, name, &fitted, out, err);
    buf_free(&stored);
    buf_free(&room);
    return rc;
}
