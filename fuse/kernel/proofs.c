#include "fuse/kernel/proofs.h"

#include <stdio.h>
#include <stdlib.h>

#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/mounts.h"
#include "rpc/mount_proof.h"

void proofs_init(struct proofs *all) {
    all->socket = control_new_shared_name();
    pthread_mutex_init(&all->mu, NULL);
    list_init(&all->awaited);
}

void proofs_destroy(struct proofs *all) {
    pthread_mutex_destroy(&all->mu);
}

void proofs_await(struct proofs *all, struct proof *proof) {
    pthread_mutex_lock(&all->mu);
    list_append(&all->awaited, &proof->link);
    pthread_mutex_unlock(&all->mu);
}

void proofs_stop_awaiting(struct proofs *all, struct proof *proof) {
    pthread_mutex_lock(&all->mu);
    list_remove(&proof->link);
    pthread_mutex_unlock(&all->mu);
}

/* rpc/mount_proof.c has a message for each refusal. */
static int check_directory(fuse_req_t req, uint64_t id) {
    if (views_is_owner(views_of(req), caller_of(req))) return -ENODATA;
    /* The kernel passes these requests on even from a user whom the mount does not allow. */
    if (!context_of(req)->admits_others) return -EPERM;
    if (!is_live(req, id)) return -EROFS;
    struct fs_attr attr;
    const int rc = fs_getattr(fs_of(req), fs_live(id), &attr);
    if (rc < 0) return rc;
    return S_ISDIR(attr.mode) ? check_inherited(req, id, F_OK) : -ENOTDIR;
}

static void note_place(struct proof *proof, fuse_req_t req, uint64_t id) {
    const char *const branch = fs_branch_name(fs_of(req));
    proof->is_given = true;
    proof->device = context_of(req)->device;
    proof->dir = id;
    (void)snprintf(proof->branch, sizeof proof->branch, "%s", branch ? branch : "");
}

/* Only the first call counts. Otherwise the right to write in one place could be joined to another
 * place. */
static int take_proof(fuse_req_t req, uint64_t id, const char *name, bool may_write) {
    int rc = check_directory(req, id);
    if (rc < 0) return rc;
    const uint64_t challenge = strtoull(name + strlen(PROOF_XATTR), NULL, 16);
    struct proofs *const all = mounts_proofs(context_of(req)->all);
    rc = -ENODATA;
    pthread_mutex_lock(&all->mu);
    for (struct link *at = all->awaited.next; at != &all->awaited; at = at->next) {
        struct proof *const proof = VV_CONTAINER(at, struct proof, link);
        if (proof->challenge != challenge || proof->uid != caller_of(req).uid) continue;
        rc = 0;
        if (proof->is_given) continue;
        note_place(proof, req, id);
        proof->may_write = may_write;
    }
    pthread_mutex_unlock(&all->mu);
    return rc;
}

static bool is_proof(const char *name) {
    return strncmp(name, PROOF_XATTR, strlen(PROOF_XATTR)) == 0;
}

bool proofs_have_xattr(const char *name) {
    return is_proof(name) || strcmp(name, SOCKET_XATTR) == 0;
}

ssize_t proofs_get_xattr(fuse_req_t req, uint64_t id, const char *name,
                         char value[static FS_MAX_XATTR]) {
    if (is_proof(name)) return take_proof(req, id, name, false);
    const int rc = check_directory(req, id);
    return rc < 0 ? rc : stpcpy(value, mounts_proofs(context_of(req)->all)->socket.text) - value;
}

int proofs_remove_xattr(fuse_req_t req, uint64_t id, const char *name) {
    if (is_proof(name)) (void)take_proof(req, id, name, true);
    return -ENODATA;
}
