#include "fuse/kernel/step_requests.h"

#include "fs/undo/delegation.h"
#include "fuse/kernel/replies.h"

/* NULL in a mount of the past. */
static struct delegation *delegation_of(fuse_req_t req) {
    return context_of(req)->delegation;
}

static pid_t thread_of(fuse_req_t req) {
    return fuse_req_ctx(req)->pid;
}

bool step_on_lookup(fuse_req_t req, struct fs_name name) {
    struct node node = {.has_uncacheable_name = true, .has_uncacheable_attr = true};
    const int rc = delegation_of(req)
                       ? delegation_lookup(delegation_of(req), thread_of(req), name, &node.attr)
                       : 0;
    if (rc != 0) reply_entry(req, rc, &node);
    return rc != 0;
}

/* The kernel asks for a directory's mode again before it refuses a change in it. An owner could
 * chmod a read-only directory for the step and back, but that would be history, and a crash could
 * come between. So for this one answer, which is not cached, the owner may write. */
bool step_on_getattr(fuse_req_t req, fuse_ino_t id) {
    const uint32_t needed = S_IWUSR | S_IXUSR;
    struct node node = {.has_uncacheable_attr = true};
    if (!delegation_of(req) || !delegation_is_changing(delegation_of(req), thread_of(req), id) ||
        fs_getattr(fs_of(req), fs_live(id), &node.attr) < 0 ||
        (node.attr.mode & needed) == needed || node.attr.uid != fuse_req_ctx(req)->uid)
        return false;
    node.attr.mode |= needed;
    reply_attr(req, 0, &node);
    return true;
}

bool step_on_setattr(fuse_req_t req, fuse_ino_t id) {
    int rc = delegation_of(req) ? delegation_setattr(delegation_of(req), thread_of(req), id) : 0;
    if (rc == 0) return false;
    struct node node = {.has_uncacheable_attr = true};
    if (rc > 0 && fs_getattr(fs_of(req), fs_live(id), &node.attr) < 0) rc = -ECANCELED;
    reply_attr(req, rc, &node);
    return true;
}

static bool reply_if_step(fuse_req_t req, int rc) {
    if (rc != 0) reply_status(req, VV_MIN(rc, 0));
    return rc != 0;
}

bool step_on_rename(fuse_req_t req, struct fs_name from, struct fs_name to) {
    return delegation_of(req) &&
           reply_if_step(req, delegation_rename(delegation_of(req), thread_of(req), from, to));
}

bool step_on_remove(fuse_req_t req, struct fs_name name) {
    return delegation_of(req) &&
           reply_if_step(req, delegation_remove(delegation_of(req), thread_of(req), name));
}
