/* Requests for extended attributes, and who may see and change which. */
#include <linux/capability.h>
#include <sys/xattr.h>

#include "fs/core/acl.h"
#include "fs/history/history_mark.h"
#include "fuse/kernel/caller.h"
#include "fuse/kernel/loop.h"
#include "fuse/kernel/proofs.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"

#define TRUSTED_PREFIX "trusted."
#define USER_PREFIX "user."

/* A size of 0 asks only for the length. */
static void reply_bytes(fuse_req_t req, const char *bytes, ssize_t len, size_t size) {
    if (len < 0)
        reply_status(req, (int)len);
    else if (size == 0)
        fuse_reply_xattr(req, (size_t)len);
    else if ((size_t)len > size)
        reply_status(req, -ERANGE);
    else
        fuse_reply_buf(req, bytes, (size_t)len);
}

static bool has_prefix(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static int resolve(fuse_req_t req, fuse_ino_t id, int rights, struct fs_ref *out) {
    const int rc = views_check_access(views_of(req), caller_of(req), id, rights);
    return rc < 0 ? rc : views_resolve(views_of(req), id, out);
}

static bool is_mark(const char *name) {
    return strcmp(name, FS_HISTORY_NAME) == 0;
}

void xattr_on_get(fuse_req_t req, fuse_ino_t id, const char *name, size_t size) {
    char value[FS_MAX_XATTR];
    if (proofs_have_xattr(name)) {
        reply_bytes(req, value, proofs_get_xattr(req, id, name, value), size);
        return;
    }
    struct fs_ref file = fs_live(id);
    const bool has_none = node_is_synthetic(id) || views_hides_xattr(views_of(req), id, name);
    const int rights = has_prefix(name, USER_PREFIX) ? R_OK : F_OK;
    /* The kernel asks in the caller's name before it lets the caller pass through a directory. */
    const bool is_for_all = is_live(req, id) && strcmp(name, ACL_ACCESS_NAME) == 0;
    ssize_t len = has_none ? -ENODATA : is_for_all ? 0 : resolve(req, id, rights, &file);
    if (len >= 0 && is_mark(name) && history_mark_is_set(fs_of(req), file)) {
        reply_bytes(req, FS_HISTORY_OFF, strlen(FS_HISTORY_OFF), size);
        return;
    }
    if (len >= 0) len = fs_get_xattr(fs_of(req), file, name, value, sizeof value);
    reply_bytes(req, value, len, size);
}

/* The kernel guards the values of trusted attributes, but not their names. */
static bool is_hidden(fuse_req_t req, fuse_ino_t id, const char *name) {
    if (has_prefix(name, TRUSTED_PREFIX)) return !privileges_include(req, CAP_SYS_ADMIN);
    return views_hides_xattr(views_of(req), id, name);
}

static ssize_t list_visible(fuse_req_t req, fuse_ino_t id, char names[static FS_MAX_XATTR]) {
    if (node_is_synthetic(id)) return 0;
    struct fs_ref file;
    ssize_t len = resolve(req, id, F_OK, &file);
    if (len >= 0) len = fs_list_xattrs(fs_of(req), file, names, FS_MAX_XATTR);
    if (len < 0) return len;
    char *end = names;
    for (const char *name = names, *next; name < names + len; name = next) {
        const size_t size = strlen(name) + 1;
        next = name + size;
        if (!is_hidden(req, id, name)) end = (char *)memmove(end, name, size) + size;
    }
    if (end + sizeof FS_HISTORY_NAME <= names + FS_MAX_XATTR &&
        history_mark_is_set(fs_of(req), file))
        end = mempcpy(end, FS_HISTORY_NAME, sizeof FS_HISTORY_NAME);
    return end - names;
}

void xattr_on_list(fuse_req_t req, fuse_ino_t id, size_t size) {
    char names[FS_MAX_XATTR];
    reply_bytes(req, names, list_visible(req, id, names), size);
}

/* An access ACL sets the mode, and so is subject to chmod's rule. */
static bool drops_setgid(fuse_req_t req, fuse_ino_t id, const char *name) {
    struct fs_attr attr;
    return strcmp(name, ACL_ACCESS_NAME) == 0 && fs_getattr(fs_of(req), fs_live(id), &attr) == 0 &&
           attr.mode & S_ISGID && !privileges_cover_group(req, attr.gid);
}

/* The kernel lets anyone who may write to a directory change its user attributes, but what is kept
 * is for the mount's owner to decide. */
static int check_change(fuse_req_t req, fuse_ino_t id, const char *name) {
    const int rc = prepare_change(req, id);
    if (rc < 0 || !is_mark(name)) return rc;
    loop_hand_over(); /* The rules are stored durably. */
    return views_is_owner(views_of(req), caller_of(req)) ? 0 : -EPERM;
}

static bool turns_history_off(fuse_req_t req, fuse_ino_t id, const char *name) {
    struct fs_attr attr;
    return is_mark(name) && !history_mark_is_set(fs_of(req), fs_live(id)) &&
           (fs_getattr(fs_of(req), fs_live(id), &attr) < 0 || fs_holds_history(&attr));
}

void xattr_on_set(fuse_req_t req, fuse_ino_t id, const char *name, const char *value, size_t size,
                  int flags) {
    int rc = check_change(req, id, name);
    if (rc == 0 && turns_history_off(req, id, name) && !caller_may_turn_history_off(req))
        rc = -EPERM;
    if (rc == 0) {
        const unsigned ours = (flags & XATTR_CREATE ? FS_XATTR_CREATE : 0U) |
                              (flags & XATTR_REPLACE ? FS_XATTR_REPLACE : 0U) |
                              (drops_setgid(req, id, name) ? FS_XATTR_DROP_SETGID : 0U);
        const vv_slice bytes = slice_of(value, size);
        rc = is_mark(name) ? history_mark_set(fs_of(req), id, bytes, ours)
                           : fs_set_xattr(fs_of(req), id, name, bytes, ours);
    }
    reply_status(req, rc);
}

void xattr_on_remove(fuse_req_t req, fuse_ino_t id, const char *name) {
    int rc =
        proofs_have_xattr(name) ? proofs_remove_xattr(req, id, name) : check_change(req, id, name);
    if (rc == 0)
        rc = is_mark(name) ? history_mark_remove(fs_of(req), id)
                           : fs_remove_xattr(fs_of(req), id, name);
    reply_status(req, rc);
}
