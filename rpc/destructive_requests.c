#include "rpc/destructive_requests.h"

bool request_may_destroy(const Wire__Request *request) {
    switch (request->kind_case) {
    case WIRE__REQUEST__KIND_PURGE:
    case WIRE__REQUEST__KIND_DELETE_SNAPSHOT:
    case WIRE__REQUEST__KIND_DELETE_BRANCH:
    case WIRE__REQUEST__KIND_CHANGE_KEY:
    case WIRE__REQUEST__KIND_SET_QUOTA:
    case WIRE__REQUEST__KIND_COPY:
        return true;
    case WIRE__REQUEST__KIND_PURGE_PAST:
        return !request->purge_past->dry_run;
    case WIRE__REQUEST__KIND_COLLECT:
        return !request->collect->dry_run;
    case WIRE__REQUEST__KIND_CHECK:
        return request->check->repair;
    case WIRE__REQUEST__KIND_RETAIN:
        return request->retain->policy != NULL;
    case WIRE__REQUEST__KIND_RETAIN_DIRECTORY:
        return request->retain_directory->policy != NULL;
    case WIRE__REQUEST__KIND_IGNORE:
        return request->ignore->n_globs > 0 && !request->ignore->removes;
    case WIRE__REQUEST__KIND_OPEN_SESSION:
        return !request->open_session->read_only;
    default:
        return false;
    }
}

const char *request_other_store(const Wire__Request *request) {
    return request->kind_case == WIRE__REQUEST__KIND_COPY ? request->copy->to : NULL;
}

int request_check_authority(const Wire__Request *request, const struct authority *authority,
                            vv_error *err) {
    if (request->kind_case == WIRE__REQUEST__KIND_PURGE ||
        (request->kind_case == WIRE__REQUEST__KIND_PURGE_PAST && !request->purge_past->dry_run))
        return authority_check(authority, "purge", err);
    if (request->kind_case == WIRE__REQUEST__KIND_CHECK && request->check->repair)
        return authority_check(authority, "repair", err);
    if (request->kind_case == WIRE__REQUEST__KIND_SET_QUOTA)
        return authority_check(authority, "change a quota", err);
    if (request->kind_case == WIRE__REQUEST__KIND_DELETE_BRANCH)
        return authority_check(authority, "delete a branch", err);
    return 0;
}
