#include "fuse/daemon/shared_requests.h"

#include "base/macros.h"

/* A request may be opened once its handler keeps to the service's `caller`, `access` and `top`.
 * Those that are not listed are closed. */
static const struct {
    Wire__Request__KindCase kind;
    bool is_open;
} requests[] = {
    {WIRE__REQUEST__KIND_LOG, false},       {WIRE__REQUEST__KIND_DIFF, false},
    {WIRE__REQUEST__KIND_LIST_RUNS, false}, {WIRE__REQUEST__KIND_FIND_RUN, false},
    {WIRE__REQUEST__KIND_RESTORE, false},   {WIRE__REQUEST__KIND_UNDO, false},
};

bool request_is_shared(const Wire__Request *request) {
    for (size_t i = 0; i < VV_COUNT(requests); i++)
        if (requests[i].kind == request->kind_case) return requests[i].is_open;
    return false;
}
