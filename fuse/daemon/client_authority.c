#include "fuse/daemon/client_authority.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/address.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/kernel/authorize.h"
#include "fuse/kernel/mounts.h"
#include "rpc/destructive_requests.h"
#include "table/system_tables.h"

static const struct authority unasked = {.refusal = "the request was taken for a harmless one"};

/* A copy endangers only the history of its destination. */
static const struct authority *authorize_copy(struct fs *fs, pid_t pid, const Wire__Copy *copy,
                                              int proof_fd) {
    /* A cluster takes the client's own credentials for proof, short of discarding its content. */
    if (address_is_cluster(copy->to))
        return copy->overwrite ? authorize_in_cluster(fs, pid) : authorize_outside_runs(fs, pid);
    const int dir_fd = open(copy->to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct authority *const authority = authorize_by_proof(fs, pid, dir_fd, proof_fd);
    if (dir_fd >= 0) close(dir_fd);
    return authority;
}

static const struct authority *authorize(const struct service *service, int proof_fd,
                                         const Wire__Request *request) {
    struct fs *const fs = mounts_fs(service->mounts);
    const pid_t pid = service->sender.thread;
    if (request->kind_case == WIRE__REQUEST__KIND_COPY)
        return authorize_copy(fs, pid, request->copy, proof_fd);
    if (address_is_cluster(service->store)) return authorize_in_cluster(fs, pid);
    return authorize_by_proof(fs, pid, system_directory(service->db), proof_fd);
}

/* A command that was given a cluster's address can go there itself, with its own credentials. */
static bool can_go_to_cluster(const struct service *service, const Wire__Request *request) {
    return address_is_cluster(service->store) && !request->has_mount_device &&
           !service->authority->is_in_run && !service_writes_filesystem(request) &&
           !request_other_store(request);
}

int client_authority_admit(struct service *service, int proof_fd, const Wire__Request *request,
                           vv_error *err) {
    service->authority = &unasked;
    if (!request_may_destroy(request)) return 0;
    service->authority = authorize(service, proof_fd, request);
    if (service->authority->refusal && can_go_to_cluster(service, request))
        return vv_fail(err, -ESHUTDOWN, "the mount cannot vouch for this process");
    return request_check_authority(request, service->authority, err);
}
