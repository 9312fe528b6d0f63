#include "fuse/kernel/step_requests.h"

#include "fs/undo/delegation.h"
#include "fuse/kernel/replies.h"

/* NULL in a mount of the past. */
static struct handoff *handoff_of(fuse_req_t req) {
    return served_of(req)->handoff;
}

static pid_t thread_of(fuse_req_t req) {
    return fuse_req_ctx(req)->pid;
}

bool step_on_lookup(fuse_req_t req, struct fs_name name) {
    struct node node = {.has_uncacheable_name = true, .has_uncacheable_attr = true};
    const int rc =
        handoff_of(req) ? handoff_lookup(handoff_of(req), thread_of(req), name, &node.attr) : 0;
    if (rc != 0) reply_entry(req, rc, &node);
    return rc != 0;
}

/* The kernel asks for a directory's mode again before it refuses a change in it. An owner could
 * chmod a read-only directory for the step and back, but that would be history, and a crash could
 * come between. So for this one answer, which is not cached, the owner may write. */
bool step_on_getattr(fuse_req_t req, fuse_ino_t id) {
    const uint32_t needed = S_IWUSR | S_IXUSR;
    struct node node = {.has_uncacheable_attr = true};
    if (!handoff_of(req) || !handoff_is_changing(handoff_of(req), thread_of(req), id) ||
        fs_getattr(fs_of(req), fs_live(id), &node.attr) < 0 ||
        (node.attr.mode & needed) == needed || node.attr.uid != fuse_req_ctx(req)->uid)
        return false;
    node.attr.mode |= needed;
    reply_attr(req, 0, &node);
    return true;
}

bool step_on_setattr(fuse_req_t req, fuse_ino_t id) {
    int rc = handoff_of(req) ? handoff_setattr(handoff_of(req), thread_of(req), id) : 0;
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
    return handoff_of(req) &&
           reply_if_step(req, handoff_rename(handoff_of(req), thread_of(req), from, to));
}

bool step_on_remove(fuse_req_t req, struct fs_name name) {
    return handoff_of(req) &&
           reply_if_step(req, handoff_remove(handoff_of(req), thread_of(req), name));
}
