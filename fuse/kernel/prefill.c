/* A file is prefilled only while nobody else has it open: otherwise a page could be dirty, or
 * locked for a request that waits for this daemon. Opens are counted in a hash table without
 * collision handling. Two nodes that share a slot merely keep each other from being prefilled. */
#include "fuse/kernel/prefill.h"

#include <fcntl.h>
#include <stdlib.h>

#include "fuse/kernel/mount_context.h"

enum {
    SLOTS = 1 << 16,
    LOCKS = 64,
    VIEW_STRIDE = 40503, /* SLOTS over the golden ratio. */
};

struct slot {
    uint64_t cached; /* The node whose pages the kernel is likely to have. */
    uint32_t opens;
};

struct prefill {
    pthread_mutex_t locks[LOCKS];
    struct slot slots[SLOTS];
};

struct prefill *prefill_new(void) {
    struct prefill *const p = calloc(1, sizeof *p);
    for (size_t i = 0; p && i < LOCKS; i++) pthread_mutex_init(&p->locks[i], NULL);
    return p;
}

void prefill_free(struct prefill *p) {
    for (size_t i = 0; p && i < LOCKS; i++) pthread_mutex_destroy(&p->locks[i]);
    free(p);
}

/* One file in several branches is apt to be open in all at once. */
static size_t index_of(uint64_t id) {
    return (id + (uint64_t)node_view(id) * VIEW_STRIDE) % SLOTS;
}

static struct slot *lock_slot(struct prefill *p, uint64_t id) {
    pthread_mutex_lock(&p->locks[index_of(id) % LOCKS]);
    return &p->slots[index_of(id)];
}

static void unlock_slot(struct prefill *p, uint64_t id) {
    pthread_mutex_unlock(&p->locks[index_of(id) % LOCKS]);
}

struct target {
    struct fuse_session *session;
    uint64_t id;
};

static void store(void *context, void *bytes, size_t len) {
    const struct target *const to = context;
    struct fuse_bufvec content = FUSE_BUFVEC_INIT(len);
    content.buf[0].mem = bytes;
    (void)fuse_lowlevel_notify_store(to->session, to->id, 0, &content, FUSE_BUF_NO_SPLICE);
}

void prefill_open(fuse_req_t req, uint64_t own_id, const struct fuse_file_info *file) {
    const struct mount_context *const mnt = context_of(req);
    const uint64_t id = tree_kernel_id(tree_of(req), own_id);
    struct slot *const slot = lock_slot(mnt->prefill, id);
    const bool is_cold = slot->opens++ == 0 && slot->cached != id;
    const bool uses_cache = !file->direct_io && !(file->flags & O_DIRECT);
    slot->cached = uses_cache ? id : 0;
    struct fs_ref source;
    if (mnt->may_prefill && is_cold && uses_cache && (file->flags & O_ACCMODE) == O_RDONLY &&
        views_resolve(views_of(req), own_id, &source) == 0)
        fs_lend_small_file(fs_of(req), source, store, &(struct target){mnt->session, id});
    unlock_slot(mnt->prefill, id);
}

void prefill_release(struct prefill *p, uint64_t id) {
    lock_slot(p, id)->opens--;
    unlock_slot(p, id);
}

void prefill_forget(struct prefill *p, uint64_t id) {
    struct slot *const slot = lock_slot(p, id);
    if (slot->cached == id) slot->cached = 0;
    unlock_slot(p, id);
}
