#include "fuse/daemon/requests/handlers.h"

static int change_policy(struct varve *db, const struct varve_table *table,
                         const Wire__Retain *request, vv_error *err) {
    struct varve_policy current;
    struct varve_policy next;
    if (varve_policy_parse(request->policy, &next, err) < 0) return vv_error_code(err);
    varve_retention_get(db, table, &current);
    if (request->may_shorten || !varve_policy_shortens(&current, &next)) {
        return varve_retention_set(db, table, &next, err);
    }
    char text[VARVE_POLICY_TEXT_SIZE];
    varve_policy_format(&current, text);
    return vv_fail(err, -EPERM, "%s keeps less than %s, and what goes is gone for good; add --yes",
                   request->policy, text);
}

int handle_retain(const struct service *service, const Wire__Retain *request,
                  struct reply_stream *out) {
    struct varve_table *table = NULL;
    if ((request->table && varve_table_find(service->db, request->table, &table, out->err) < 0) ||
        (request->policy && change_policy(service->db, table, request, out->err) < 0)) {
        return vv_error_code(out->err);
    }
    struct varve_policy found;
    const bool is_own = varve_retention_get(service->db, table, &found);
    char text[VARVE_POLICY_TEXT_SIZE];
    varve_policy_format(&found, text);
    Wire__Policy policy = WIRE__POLICY__INIT;
    policy.text = text;
    policy.is_inherited = table && !is_own;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_POLICY;
    reply.policy = &policy;
    return reply_stream_add(out, &reply);
}
