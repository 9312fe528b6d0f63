#include "fuse/daemon/other_user.h"

#include <poll.h>
#include <stdlib.h>

#include "base/env/system.h"
#include "fs/history/links.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/shared_requests.h"
#include "fuse/kernel/mounts.h"

enum {
    REQUEST_WAIT_MS = 30 * 1000,
    MAX_REQUEST_BYTES = 1 << 18, /* Decoded, it may take a dozen times as much. */
};

int other_user_receive(struct other_user *user, int fd, struct mounts *mounts, Wire__Request **out,
                       vv_error *err) {
    if (control_peer(fd, &user->peer, err) < 0 ||
        control_peer_groups(fd, &user->groups, &user->group_count, err) < 0)
        return vv_error_code(err);
    user->proof = (struct proof){.challenge = env_system_new_id(), .uid = user->peer.uid};
    const Wire__Reply *const challenge = WIRE_REPLY(CHALLENGE, .challenge = user->proof.challenge);
    proofs_await(mounts_proofs(mounts), &user->proof);
    int rc = wire_send_message(fd, &challenge->base, err);
    if (rc == 0)
        (void)TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, REQUEST_WAIT_MS));
    proofs_stop_awaiting(mounts_proofs(mounts), &user->proof);
    if (rc < 0) return rc;
    /* Anybody on the machine can connect, so nothing is decoded before this. */
    if (!user->proof.is_given)
        return vv_fail(err, -EACCES, "permission denied: name a path in a mount that you can use");
    rc = wire_receive_request_within(fd, MAX_REQUEST_BYTES, REQUEST_WAIT_MS, out, err);
    return rc == -EMSGSIZE ? vv_wrap(err, "name fewer paths at a time") : rc;
}

static enum membership membership_of(void *context, gid_t group) {
    const struct other_user *const user = context;
    bool is_held = user->peer.gid == group;
    for (size_t i = 0; i < user->group_count; i++) is_held |= user->groups[i] == group;
    return is_held ? MEMBERSHIP_HELD : MEMBERSHIP_NONE;
}

static int check_proof(const struct proof *proof, const Wire__Request *request, vv_error *err) {
    if (!request_is_shared(request))
        return vv_fail(err, -EACCES,
                       "permission denied: only the mount's owner or root can do this; other users "
                       "have log, diff, restore, undo, run and runs");
    if (strcmp(proof->branch, request->branch ? request->branch : "") != 0)
        return vv_fail(err, -EACCES,
                       "permission denied: that is in another tree than this mount shows");
    if (!proof->may_write && !service_only_reads(request))
        return vv_fail(err, -EROFS, "the mount is read-only; name the path in a writable one");
    return 0;
}

static int find_top(struct other_user *user, const struct service *service, vv_error *err) {
    struct fs *tree = NULL;
    const char *const branch = *user->proof.branch ? user->proof.branch : NULL;
    if (fs_branch_open(mounts_fs(service->mounts), branch, &tree, err) < 0)
        return vv_error_code(err);
    const int found =
        links_get_directory_path(fs_rows(tree), fs_live(user->proof.dir), &user->top, err);
    fs_branch_release(tree);
    if (found != 0) return VV_MIN(found, 0);
    return vv_fail(err, -ESTALE, "the directory that is mounted there has been deleted");
}

int other_user_admit(struct other_user *user, const Wire__Request *request, struct service *service,
                     vv_error *err) {
    if (check_proof(&user->proof, request, err) < 0 || find_top(user, service, err) < 0)
        return vv_error_code(err);
    service->caller = (struct caller){user->peer.uid, user->peer.pid, membership_of, user};
    service->top = (const char *)user->top.ptr;
    service->top_id = user->proof.dir;
    if (request_check_paths(request, service->top, err) < 0 ||
        (service_takes_turns(request) &&
         covered_paths_find(user->peer.pid, &user->proof, service->top, &user->covered, err) < 0))
        return vv_error_code(err);
    service->covered = (const char *const *)user->covered.at;
    service->covered_count = user->covered.len;
    return 0;
}

void other_user_free(struct other_user *user) {
    free(user->groups);
    buf_free(&user->top);
    covered_paths_free(&user->covered);
}
