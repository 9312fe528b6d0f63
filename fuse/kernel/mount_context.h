/* One mount's state, as the handlers of its requests see it. */
#pragma once

#include <unistd.h>

#include "fs/core/actors.h"
#include "fs/tables/table_files.h"
#include "fs/views/views.h"
#include "fuse/kernel/libfuse.h"
#include "fuse/kernel/loop.h"
#include "fuse/kernel/parent_lookups.h"
#include "fuse/kernel/prefill.h"
#include "fuse/kernel/tree.h"

/* A session's user data. Start it zeroed. */
struct mount_context {
    struct mounts *all; /* While it is joined. */
    struct tree root;
    struct tables *tables;         /* NULL unless the root is the main tree's present. */
    struct branch_trees *branches; /* Likewise. */
    struct fuse_session *session;
    struct prefill *prefill;
    struct parent_lookups parent_lookups;
    bool syncs_names;      /* Mounted with sync or dirsync. */
    bool may_bypass_cache; /* The kernel's cache stays coherent with direct writes. */
    bool may_prefill;
    bool admits_others;          /* Mounted with allow_other and history_access=all. */
    bool has_only_short_offsets; /* See dir_offsets.h. */
    bool has_foreign_pids; /* It was mounted from another pid namespace, whose ids requests have. */
    _Atomic bool is_evicting;         /* Set by the one thread that is in mappings_evict. */
    _Atomic unsigned drops_under_way; /* Of the pages of refused writes. */
    atomic_bool has_stopped_dropping;

    struct link link; /* Among the store's mounts. */
    const char *dir;
    dev_t device;
};

static inline struct mount_context *context_of(fuse_req_t req) {
    return fuse_req_userdata(req);
}

/* Set by dispatch.c, for the request that this thread is serving. */
extern _Thread_local struct tree *tree_of_request;

/* Stays valid after the reply, until the handler returns. */
static inline struct tree *tree_of(fuse_req_t req) {
    (void)req;
    return tree_of_request;
}

static inline struct fs *fs_of(fuse_req_t req) {
    return tree_of(req)->fs;
}

static inline struct views *views_of(fuse_req_t req) {
    return tree_of(req)->views;
}

static inline bool is_live(fuse_req_t req, fuse_ino_t id) {
    return views_is_live(views_of(req), id);
}

static inline int check_live(fuse_req_t req, fuse_ino_t id) {
    return is_live(req, id) ? 0 : -EROFS;
}

static inline struct sender sender_of(fuse_req_t req) {
    const struct fuse_ctx *const sender = fuse_req_ctx(req);
    return (struct sender){sender->uid, context_of(req)->has_foreign_pids ? 0 : sender->pid};
}

struct caller caller_of(fuse_req_t req); /* Valid until the reply. */

/* For a live node, which the kernel has let the caller use. See fs/views/access.h. */
static inline int check_inherited(fuse_req_t req, fuse_ino_t id, int rights) {
    if (!tree_of(req)->is_branch) return 0;
    return views_check_access(views_of(req), caller_of(req), id, rights);
}

/* As prepare_change, for one through a descriptor that `opener` opened. */
static inline int prepare_change_through(fuse_req_t req, fuse_ino_t id, struct sender opener) {
    if (!is_live(req, id)) return -EROFS;
    if (actors_are_wanted_for(fs_of(req), id))
        actors_act_for_writer(fs_of(req), sender_of(req), opener);
    else
        actor_set_current(NULL);
    return 0;
}

/* Comes before each change to a node or its entries. It checks that the node is live, and makes the
 * caller the actor of the change. */
static inline int prepare_change(fuse_req_t req, fuse_ino_t id) {
    const int rc = prepare_change_through(req, id, (struct sender){0});
    return rc < 0 ? rc : check_inherited(req, id, F_OK);
}

/* Takes and returns the outcome of a change of names, after syncing it if the mount has the option
 * dirsync. The kernel leaves that to us. */
static inline int sync_if_dirsync(fuse_req_t req, int rc) {
    if (rc < 0 || !context_of(req)->syncs_names) return rc;
    loop_hand_over();
    return fs_sync(fs_of(req), FS_ROOT_ID);
}

static inline void *handle_of(const struct fuse_file_info *file) {
    return (void *)(uintptr_t)file->fh; /* NOLINT(performance-no-int-to-ptr) */
}
