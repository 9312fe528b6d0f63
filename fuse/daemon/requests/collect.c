#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/tree.h"

static int collect(struct varve *db, const Wire__Collect *request, uint64_t *bytes, vv_error *err) {
    if (!request->policy) {
        return request->dry_run ? varve_gc_estimate(db, NULL, bytes, err)
                                : varve_gc(db, bytes, err);
    }
    if (!request->dry_run) {
        return vv_fail(err, -EINVAL, "a POLICY is only for --dry-run; set one with 'varve retain'");
    }
    struct varve_policy policy;
    if (varve_policy_parse(request->policy, &policy, err) < 0) return vv_error_code(err);
    return varve_gc_estimate(db, &policy, bytes, err);
}

int handle_collect(const struct service *service, const Wire__Collect *request,
                   struct reply_stream *out) {
    /* A full disk refuses the commit, and is just when collecting has to work. */
    vv_error ignored;
    tree_commit(service, &ignored);
    Wire__Freed freed = WIRE__FREED__INIT;
    if (collect(service->db, request, &freed.bytes, out->err) < 0) return vv_error_code(out->err);
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_FREED;
    reply.freed = &freed;
    return reply_stream_add(out, &reply);
}
